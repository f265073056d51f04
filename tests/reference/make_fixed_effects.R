# Writes fixed_effects.json: an unbalanced panel, and fixest's fits to it. Run it in this folder.
library(fixest)
set.seed(1)
d <- expand.grid(year = 1:6, firm = 1:30)
d <- d[runif(nrow(d)) < 0.8 & !(d$firm <= 2 & d$year > 1), ]
n <- nrow(d)
a <- rnorm(30)[d$firm]
d$sector <- d$firm %% 3
d$site <- sample(12, n, replace = TRUE)
d$x <- round(rnorm(n) + a, 3)
d$z <- round(rnorm(n) + d$year / 3, 3)
d$w <- round(runif(n, 0.5, 2), 2)
d$y <- round(d$x - d$z / 2 + 2 * a + d$year / 4 + rnorm(n), 3)
d$count <- rpois(n, d$w * exp(0.5 + 0.3 * d$x + a / 2)) * !(d$firm %in% 3:4)

case <- function(formula, family = "gaussian", weights = NULL) {
  fit <- if (family == "gaussian") feols else fepois
  tight <- if (family == "gaussian") list() else list(glm.tol = 1e-12)
  given <- list(as.formula(formula), d, weights = if (!is.null(weights)) d[[weights]])
  m <- do.call(fit, c(given, tight, fixef.tol = 1e-11))
  plain <- ssc(K.adj = FALSE)
  list(
    formula = formula, family = family, weights = weights, nobs = nobs(m), coef = coef(m),
    model = se(m, "iid", ssc = if (family == "gaussian") ssc() else plain),
    hc0 = se(m, "hetero", ssc = plain), firm = se(m, ~firm), site = se(m, ~site),
    fitted = head(fitted(m), 10)
  )
}
cases <- list(
  case("y ~ x + z | firm"),
  case("y ~ x + z | firm + year"),
  case("y ~ x * z | firm + year", weights = "w"),
  case("y ~ x + z | firm + year + site"),
  case("y ~ x + z | sector^year + site"),
  case("count ~ x + z | firm + year", "poisson"),
  case("count ~ x + z + offset(log(w)) | firm", "poisson")
)
found <- list(fixest = as.character(packageVersion("fixest")), data = as.list(d), cases = cases)
jsonlite::write_json(found, "fixed_effects.json", digits = 12, auto_unbox = TRUE, null = "null")
