# Time one R expression on X and y. Arguments: a folder, the numbers of rows, of columns of X and
# of columns of y, the package, an expression that prepares the data, and the one to time.
# That may end in a vector of coefficients, which is written back.
arguments <- commandArgs(trailingOnly = TRUE)
folder <- arguments[1]
n <- as.integer(arguments[2])
p <- as.integer(arguments[3])
responses <- seq_len(as.integer(arguments[4]))
if (!suppressMessages(require(arguments[5], character.only = TRUE))) quit(status = 3)
values <- matrix(readBin(file.path(folder, "data"), "double", n * (p + length(responses))), n)
y <- values[, responses]
X <- values[, -responses, drop = FALSE]
invisible(eval(parse(text = arguments[6])))
call <- parse(text = arguments[7])
set.seed(1)
times <- c()
while (sum(times) < 2 && length(times) < 30) {
  used <- system.time(result <- suppressWarnings(eval(call)), gcFirst = FALSE)
  times <- c(times, used[["user.self"]] + used[["sys.self"]])
}
writeBin(c(min(times), if (is.numeric(result)) as.numeric(result)), file.path(folder, "result"))
