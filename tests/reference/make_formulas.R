# R's design for each line of formulas.txt:  cd tests/reference && Rscript make_formulas.R
# The frame is frame.csv with gaps and an ordered factor. tests/design/test_against_r.py builds the same.
library(splines); library(jsonlite)
invisible(Sys.setlocale("LC_COLLATE", "C"))
d <- read.csv("frame.csv", check.names = FALSE)
d$o <- factor(d$g[c(2:24, 1)], c("low", "unused", "mid", "high"), ordered = TRUE)
new <- d[c(9, 2, 20, 4), ]
new$x1 <- c(0.1, 4, 9.5, NA)   # below, inside and above the training range
d$x1[3] <- NA; d$x2[10] <- NA; d$g[14] <- NA; d$flag[21] <- NA

without_intercept <- function(X) unname(X[, attr(X, "assign") > 0, drop = FALSE])
case <- function(text) suppressWarnings({
  frame <- model.frame(as.formula(text), d, drop.unused.levels = TRUE)
  terms <- attr(frame, "terms"); X <- model.matrix(terms, frame); y <- model.response(frame)
  assign <- attr(X, "assign"); right <- delete.response(terms)
  # R takes summaries and the breaks of cut(t, 3) afresh from new data; robfit keeps the training ones.
  predicted <- if (!grepl("mean\\(|quantile\\(|cut\\(t, 3", text))
    without_intercept(model.matrix(right, model.frame(right, new, na.action = na.pass, xlev = .getXlevels(terms, frame)),
                                   contrasts.arg = attr(X, "contrasts")))
  list(formula = unbox(text), intercept = unbox(attr(terms, "intercept") == 1), names = gsub("`", "", as.character(colnames(X)[assign > 0])),
       terms = gsub("`", "", attr(terms, "term.labels")), assign = assign[assign > 0], rows = as.integer(rownames(frame)),
       x = without_intercept(X), y = if (is.character(y) || is.factor(y)) as.integer(factor(y)) - 1 else unname(drop(y)) + 0,
       offset = model.offset(frame), new = predicted)
})
lines <- sapply(readLines("formulas.txt"), function(text) toJSON(case(text), digits = I(11), na = "null", null = "null"))
writeLines(c("[", paste(lines, collapse = ",\n"), "]"), "formulas.json")
