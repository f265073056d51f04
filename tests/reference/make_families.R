# Makes families.json:  cd tests/reference && Rscript make_families.R
# Needs MASS, statmod, mgcv, robustbase, jsonlite. It holds the simulated data too.
suppressMessages({library(MASS); library(statmod); library(robustbase); library(jsonlite)})
set.seed(1)
n <- 80
d <- data.frame(x = round(runif(n), 3), z = round(runif(n), 3), w = round(runif(n, 0.5, 3), 2), m = sample(5:40, n, TRUE))
mu <- exp(1 + d$x - 0.5 * d$z)
p <- plogis(-1 + d$x - 0.5 * d$z)
d$count <- rnbinom(n, mu = 3 * mu, size = 3)
d$rate <- round(d$count / d$w, 3)
d$cost <- round(rgamma(n, 4, 4 / (1e5 * mu)))
d$claim <- round(mgcv::rTweedie(100 * mu, 1.5, 20), 2)
d$level <- round(rnorm(n, mu, 1.5), 3)
d$k <- rbinom(n, d$m, rbeta(n, 12 * p, 12 * (1 - p)))
d$share <- round(rbeta(n, 8 * p, 8 * (1 - p)), 3)
d$event <- rbinom(n, 1, p)

cases <- list()
tight <- glm.control(1e-15, 500)
add <- function(response, family, link, fit, weighted = FALSE, ...) {
  s <- summary(fit)
  cases[[length(cases) + 1]] <<- list(response = response, family = family, link = link, weighted = weighted,
    coef = unname(coef(fit)), se = unname(s$coefficients[, 2]), dispersion = s$dispersion, ...)
}
model <- function(response) as.formula(paste(response, "~ x + z"))
run <- function(response, name, link, family, centre, weighted = FALSE, ...) {
  d$prior <- if (weighted) d$w else 1
  fit <- glm(model(response), family, d, weights = prior, start = c(family$linkfun(centre), 0, 0), control = tight)
  add(response, name, link, fit, weighted, ...)
}
powers <- c(log = 0, identity = 1, sqrt = 0.5, inverse = -1)
for (link in names(powers)) {
  l <- make.link(link)
  run("count", "poisson", link, poisson(l), 10)
  run("count", "quasipoisson", link, quasipoisson(l), 10)
  run("cost", "gamma", link, Gamma(l), 3e5)
  run("level", "gaussian", link, gaussian(l), 3)
  run("claim", "tweedie", link, tweedie(1.4, powers[[link]]), 300, power = 1.4)
}
for (link in c("log", "identity", "sqrt")) {
  fit <- do.call(glm.nb, list(model("count"), d, link = link, start = c(make.link(link)$linkfun(10), 0, 0), control = glm.control(1e-12, 200)))
  add("count", "negbin", link, fit, size = fit$theta)
}
fit <- glm.nb(model("count"), d, weights = w, control = glm.control(1e-12, 200))
add("count", "negbin", "log", fit, TRUE, size = fit$theta)
for (link in c("logit", "probit", "cloglog", "cauchit", "log", "identity")) {
  run("cbind(k, m - k)", "binomial", link, binomial(make.link(link)), 0.3)
  run("cbind(k, m - k)", "quasibinomial", link, quasibinomial(make.link(link)), 0.3)
}
run("rate", "quasipoisson", "log", quasipoisson(), 10, TRUE)
run("claim", "tweedie", "log", tweedie(1.8, 0), 300, TRUE, power = 1.8)
run("level", "gaussian", "log", gaussian("log"), 3, TRUE)
for (weighted in c(FALSE, TRUE)) for (response in c("share", "event"))
  run(response, "quasibinomial", "logit", quasibinomial(), 0.3, weighted)

robust <- function(response, name, link, family, centre) {
  fit <- glmrob(model(response), family, d, start = c(family$linkfun(centre), 0, 0), control = glmrobMqle.control(acc = 1e-12, maxit = 500))
  list(response = response, family = name, link = link, coef = unname(coef(fit)))
}
huber <- list(robust("count", "poisson", "sqrt", poisson("sqrt"), 10), robust("count", "poisson", "identity", poisson("identity"), 10),
  robust("cost", "gamma", "inverse", Gamma(), 3e5), robust("cost", "gamma", "identity", Gamma("identity"), 3e5),
  robust("cbind(k, m - k)", "binomial", "cauchit", binomial("cauchit"), 0.3))

at <- expand.grid(y = c(0, 0.01, 1, 4, 30), power = c(1.1, 1.5, 1.9), phi = c(0.02, 2))
at$log_density <- mapply(function(y, power, phi) mgcv::ldTweedie(y, 2, power, phi)[1], at$y, at$power, at$phi)
write_json(list(data = as.list(d), classical = cases, huber = huber, tweedie = as.list(at)), "families.json", digits = 12, auto_unbox = TRUE)
