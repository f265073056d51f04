# Writes reporting.json: a simulated frame, and what lm, glm, sandwich, emmeans and marginaleffects
# say of it. Run it in this folder.
library(sandwich)
library(emmeans)
library(marginaleffects)

set.seed(1)
n <- 72
d <- data.frame(
  x = round(rnorm(n), 2), u = round(runif(n, 1, 5), 2), g = sample(c("a", "b", "c"), n, TRUE),
  firm = rep(1:9, 8), year = sample(1:6, n, TRUE), w = sample(1:4, n, TRUE)
)
eta <- with(d, 0.5 * x + 0.4 * log(u) + 0.5 * (g == "b") + rnorm(9, sd = 0.3)[firm])
d$y <- round(eta + rnorm(n), 2)
d$event <- rbinom(n, 1, plogis(eta - 0.5))
d$hits <- rbinom(n, d$w, plogis(eta - 0.5))
d$count <- rpois(n, d$w * exp(eta))
d$amount <- round(rgamma(n, 5, 5 / exp(eta)), 3)

right <- "x * g + poly(u, 2)"
models <- list(
  lm = list("y", "gaussian"), weighted = list("y", "gaussian", weights = "w"),
  logistic = list("event", "binomial"), trials = list("cbind(hits, w - hits)", "binomial"),
  poisson = list("count", "poisson", more = "+ offset(log(w))"), gamma = list("amount", "gamma"),
  weighted_gamma = list("amount", "gamma", weights = "w")
)

fitted_by <- function(model, right) {
  formula <- paste(model[[1]], "~", right, model$more)
  arguments <- list(as.formula(formula), data = quote(d))
  if (!is.null(model$weights)) arguments$weights <- as.name(model$weights)
  if (model[[2]] == "gaussian") return(list(formula, do.call("lm", arguments)))
  arguments$family <- if (model[[2]] == "gamma") Gamma("log") else model[[2]]
  list(formula, do.call("glm", c(arguments, list(control = list(epsilon = 1e-14, maxit = 99)))))
}

cases <- lapply(models, function(model) {
  both <- list(fitted_by(model, right), fitted_by(model, "x + u"))
  m <- both[[1]][[2]]
  linear <- model[[2]] == "gaussian"
  test <- if (model[[2]] %in% c("gaussian", "gamma")) "F" else "Chisq"
  means <- predict(m, d[1:4, ], type = "response", se.fit = TRUE)
  terms <- predict(m, d[1:4, ], type = "terms", se.fit = TRUE)
  # marginaleffects 0.32 disagrees with predict() on poly() in a glm, so it gets the same span.
  raw <- fitted_by(model, "x * g + u + I(u^2)")[[2]]
  slopes <- avg_slopes(raw, newdata = d, variables = c("g", "u", "x"), wts = FALSE)
  nested <- anova(both[[2]][[2]], m, test = test)
  hypothesis <- car::linearHypothesis(m, c("gb = gc", "x + x:gb = -0.25"), test = test)
  adjusted <- summary(emmeans(m, "g", at = list(x = 0, u = 2), offset = 0))
  list(
    formula = both[[1]][[1]], smaller = both[[2]][[1]], family = model[[2]],
    weights = model$weights, deviance = deviance(m), loglik = c(logLik(m)), aic = AIC(m),
    bic = BIC(m), r_squared = if (linear) summary(m)$r.squared else 1 - deviance(m) / m$null.deviance,
    p_values = unname(coef(summary(m))[, 4]), nested_p = nested[2, ncol(nested)],
    hypothesis_p = hypothesis[2, ncol(hypothesis)], se = unname(means$se.fit),
    terms = unname(terms$fit), terms_se = unname(terms$se.fit),
    constant = attr(terms$fit, "constant"), slopes = slopes$estimate, slopes_se = slopes$std.error,
    adjusted = adjusted$emmean, adjusted_se = adjusted$SE,
    one_way = unname(vcovCL(m, ~firm, type = "HC1")),
    two_way = unname(vcovCL(m, ~ firm + year, type = "HC1"))
  )
})
jsonlite::write_json(list(frame = d, cases = cases), "reporting.json",
  dataframe = "columns", auto_unbox = TRUE, digits = 10, null = "null"
)
