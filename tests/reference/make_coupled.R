# Rscript tests/reference/make_coupled.R writes coupled.json: made-up data, and the multinomial and
# Cox fits of nnet, survival and glmnet to them.
library(survival)
library(nnet)
library(glmnet)
set.seed(7)
n <- 150
d <- data.frame(a = rnorm(n), b = rnorm(n, 50, 10), c = rexp(n), e = rnorm(n),
                f = sample(c("p", "q", "r"), n, TRUE), g = sample(c("u", "v", "w"), n, TRUE),
                w = round(runif(n, 0.5, 3), 1), k = sample(1:3, n, TRUE), o = rnorm(n, 0, 0.3),
                id = sample(1:40, n, TRUE))
risk <- exp(0.8 * d$a - 0.04 * (d$b - 50) + 0.6 * (d$f == "q") + (d$g == "u"))
life <- rexp(n, risk)
limit <- runif(n, 0, 3)
d$exact <- pmin(life, limit)
d$time <- ceiling(8 * d$exact)
d$dead <- as.integer(life < limit)
logits <- cbind(0, d$a + 0.3, -d$a + 0.05 * (d$b - 50), d$c - 1)
d$class <- c("A", "B", "C", "D")[apply(exp(logits), 1, function(p) sample(4, 1, prob = p))]
x <- as.matrix(d[c("a", "b", "c", "e")])

cox <- function(formula, weighted = FALSE) {
  d$weight <- if (weighted) d$w else 1
  environment(formula) <- environment()
  m <- coxph(formula, d, weights = weight, robust = TRUE, eps = 1e-12, toler.chol = 1e-14, iter.max = 50)
  curves <- sapply(1:4, function(i) summary(survfit(m, d[i, ], se.fit = FALSE), c(1, 4.5, 9), extend = TRUE)$surv)
  list(formula = deparse1(formula), weighted = weighted, coef = coef(m), model = m$naive.var,
       robust = m$var, loglik = m$loglik[2], aic = AIC(m), concordance = concordance(m)$concordance,
       martingale = unname(residuals(m)), deviance = unname(residuals(m, "deviance")),
       dfbeta = unname(residuals(m, "dfbeta")), survival = t(curves),
       clustered = vcov(coxph(formula, d, weights = weight, cluster = id, eps = 1e-12, toler.chol = 1e-14)))
}

classes <- function(counted) {
  d$count <- if (counted) d$k else 1
  m <- multinom(class ~ a + b + c + f, d, weights = count, Hess = TRUE, reltol = 1e-16, maxit = 2000, trace = FALSE)
  list(counted = counted, coef = coef(m), errors = summary(m)$standard.errors,
       deviance = deviance(m), aic = AIC(m), fitted = unname(fitted(m)[1:5, ]))
}

penalized <- function(alpha, lam) {
  fit <- function(...) glmnet(x, ..., alpha = alpha, lambda = lam * c(4, 2, 1), control = list(thresh = 1e-16))
  several <- coef(fit(d$class, family = "multinomial", type.multinomial = "grouped"))
  list(alpha = alpha, lam = lam, multinomial = sapply(several, function(each) each[, 3]),
       cox = coef(fit(Surv(d$exact, d$dead), family = "cox", cox.ties = "efron"))[, 3],
       tied = coef(fit(stratifySurv(Surv(d$time, d$dead), factor(d$g)), family = "cox", cox.ties = "efron"))[, 3])
}

found <- list(
  data = d,
  cox = list(cox(Surv(exact, dead) ~ a + b + f), cox(Surv(time, dead) ~ a + b + f),
             cox(Surv(time, dead) ~ a + b + f + strata(g), TRUE),
             cox(Surv(time, dead) ~ a * c + strata(g, f))),
  offset = coef(coxph(Surv(time, dead) ~ a + offset(o), d)),
  multinomial = list(classes(FALSE), classes(TRUE)),
  glmnet = list(penalized(1, 0.08), penalized(0.5, 0.03), penalized(0, 0.2))
)
jsonlite::write_json(found, "tests/reference/coupled.json", digits = 11, auto_unbox = TRUE, dataframe = "columns")
