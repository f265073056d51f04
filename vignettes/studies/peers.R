# Fit R's methods to the data sets that peers.py wrote. Arguments: a folder, a family, methods.
# Each file holds y and then x; its ".fits" gets a row of coefficients for each method, NA on failure.
arguments <- commandArgs(trailingOnly = TRUE)
methods <- list(
  cv.glmnet = function(x, y, family) coef(glmnet::cv.glmnet(x, y, alpha = 0.5), s = "lambda.min"),
  sparseLTS = function(x, y, family) {
    coef(robustHD::sparseLTS(x, y, lambda = c(0.2, 0.15, 0.1, 0.05), mode = "fraction"))
  },
  rlars = function(x, y, family) {
    # With p > n its default of n / 2 terms ends in a wild fit.
    coef(robustHD::rlars(x, y, sMax = if (ncol(x) > nrow(x)) nrow(x) %/% 5 else NA))
  },
  rq.fit.lasso = function(x, y, family) coef(quantreg::rq.fit.lasso(cbind(1, x), y)),
  rq = function(x, y, family) coef(quantreg::rq(y ~ x)),
  lmrob = function(x, y, family) coef(robustbase::lmrob(y ~ x)),
  glmrob = function(x, y, family) coef(robustbase::glmrob(y ~ x, family = family))
)
for (file in list.files(arguments[1], "csv$", full.names = TRUE)) {
  data <- as.matrix(read.csv(file, header = FALSE))
  fits <- sapply(methods[arguments[-(1:2)]], function(method) {
    set.seed(1)
    tryCatch(
      as.vector(suppressWarnings(method(data[, -1], data[, 1], arguments[2]))),
      error = function(problem) rep(NA, ncol(data))
    )
  })
  write.table(t(fits), paste0(file, ".fits"), na = "nan", row.names = FALSE, col.names = FALSE)
}
