# R's answers for contrasts, subset, offset, limits and no intercept.
# Run in this folder: Rscript make_arguments.R
library(glmnet)
set.seed(1)
n <- 40
X <- round(matrix(rnorm(n * 5), n) %*% chol(0.5^abs(outer(1:5, 1:5, "-"))), 2)
X <- sweep(sweep(X, 2, c(1, 2, 0.5, 1, 3), "*"), 2, c(3, -2, 0, 1, 0), "+")
eta <- drop(scale(X) %*% c(1, -0.8, 0.6, 0, -0.4))
d <- data.frame(
  y = round(2 + eta + rnorm(n), 2), b = rbinom(n, 1, plogis(eta)), k = rpois(n, exp(0.5 + eta / 2)),
  g = factor(sample(c("a", "b", "c", "d"), n, TRUE)), t = round(runif(n, 1, 3), 2), x = X[, 1]
)

M <- cbind(first = c(3, -1, -1, -1), second = c(0, 2, -1, -1), third = c(0, 0, 1, -1))
formulas <- c(
  "y ~ C(g, contr.sum) * x", "y ~ C(g, sum)", "y ~ C(g, contr.helmert)", "y ~ C(g, contr.poly)",
  "y ~ C(g, contr.treatment)", "y ~ C(g, treatment)", "y ~ C(g, contr.treatment, base = 2)",
  "y ~ C(g, contr.SAS)", "y ~ C(g, contr.treatment(4, base = 3))", "y ~ C(g, poly, 2)",
  "y ~ C(g, contr.poly, scores = c(1, 2, 4, 8))", "y ~ 0 + C(g, contr.sum)", "y ~ C(g, M)",
  "y ~ C(g, c(1, 1, -1, -1))", "y ~ C(g, c(1, 1, -1, -1), how.many = 1)",
  "y ~ C(ordered(g), treatment)", "y ~ C(g, \"contr.sum\")", "y ~ X + g"
)
linear <- lapply(formulas, function(f) {
  m <- lm(as.formula(f), d)
  list(formula = f, names = names(coef(m)), coef = unname(coef(m)))
})
counts <- glm(k ~ x + g, poisson, d, subset = g != "b" & t > 1.2, offset = log(t), epsilon = 1e-12)

lower <- c(0, -0.1, -Inf, 0, 0)
upper <- c(0.3, Inf, 0.4, Inf, 0)
grid <- expand.grid(
  family = c("gaussian", "binomial", "poisson"), alpha = c(0, 0.5, 1), limited = c(TRUE, FALSE),
  intercept = c(TRUE, FALSE), stringsAsFactors = FALSE
)
grid <- grid[grid$limited | !grid$intercept, ]
penalized <- lapply(seq_len(nrow(grid)), function(i) with(grid[i, ], {
  response <- c(gaussian = "y", binomial = "b", poisson = "k")[[family]]
  m <- glmnet(
    X, d[[response]], family, alpha = alpha, lambda = 0.03, intercept = intercept,
    lower.limits = if (limited) lower else -Inf, upper.limits = if (limited) upper else Inf,
    control = list(thresh = 1e-20, maxit = 1e7)
  )
  c(grid[i, ], list(response = response, coef = as.numeric(coef(m))))
}))

jsonlite::write_json(
  list(data = as.list(d), X = X, linear = linear, counts = as.list(coef(counts)), penalized = penalized),
  "arguments.json", digits = 10, auto_unbox = TRUE
)
