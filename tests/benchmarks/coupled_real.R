# Arguments: a folder of "*.train" and "*.test" files, which hold the response and then x; a family.
# Writes cv.glmnet's linear predictors. With the folder alone, it writes Khan's tumours there.
given <- commandArgs(trailingOnly = TRUE)
if (length(given) == 1) {
  tumours <- with(ISLR::Khan, data.frame(y = c(ytrain, ytest), rbind(xtrain, xtest)))
  write.csv(tumours, file.path(given, "khan.csv"), row.names = FALSE)
}
for (file in if (length(given) > 1) list.files(given[1], "train$", full.names = TRUE)) {
  train <- as.matrix(read.csv(file, header = FALSE))
  test <- as.matrix(read.csv(sub("train$", "test", file), header = FALSE))
  own <- if (given[2] == "cox") 1:2 else 1
  y <- if (given[2] == "cox") survival::Surv(train[, 1] + 1e-6, train[, 2]) else factor(train[, 1])
  set.seed(1)
  fit <- suppressWarnings(glmnet::cv.glmnet(train[, -own], y, family = given[2], cox.ties = "efron"))
  eta <- matrix(predict(fit, test[, -own], s = "lambda.min"), nrow(test))
  write.table(eta, sub("train$", "out", file), row.names = FALSE, col.names = FALSE)
}
