# Predict by R's methods. Arguments: a folder of "*.train" and "*.test" files, which hold y and then x.
for (file in list.files(commandArgs(trailingOnly = TRUE)[1], "train$", full.names = TRUE)) {
  train <- as.matrix(read.csv(file, header = FALSE))
  test <- cbind(1, as.matrix(read.csv(sub("train$", "test", file), header = FALSE))[, -1])
  x <- train[, -1]
  methods <- list(
    function() coef(glmnet::cv.glmnet(x, train[, 1], alpha = 0.5), s = "lambda.min"),
    function() {
      fractions <- c(0.2, 0.1, 0.05, 0.01)
      coef(robustHD::sparseLTS(x, train[, 1], fractions, mode = "fraction", nsamp = c(100, 10)))
    }
  )
  predictions <- sapply(methods, function(method) {
    set.seed(1)
    tryCatch(
      as.vector(test %*% as.vector(suppressWarnings(method()))),
      error = function(problem) rep(NA, nrow(test))
    )
  })
  write.table(predictions, sub("train$", "out", file), na = "nan", row.names = FALSE, col.names = FALSE)
}
