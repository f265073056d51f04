# Time one R expression on X and y. Arguments: a folder, n, p, the package, the expression.
# The expression may end in a vector of coefficients, which is written back.
arguments <- commandArgs(trailingOnly = TRUE)
folder <- arguments[1]
n <- as.integer(arguments[2])
p <- as.integer(arguments[3])
if (!suppressMessages(require(arguments[4], character.only = TRUE))) quit(status = 3)
values <- readBin(file.path(folder, "data"), "double", n * (p + 1))
y <- values[seq_len(n)]
X <- matrix(values[-seq_len(n)], n, p)
call <- parse(text = arguments[5])
set.seed(1)
times <- c()
while (sum(times) < 2 && length(times) < 30) {
  begin <- Sys.time()
  result <- suppressWarnings(eval(call))
  times <- c(times, as.numeric(Sys.time() - begin, units = "secs"))
}
writeBin(c(min(times), if (is.numeric(result)) as.numeric(result)), file.path(folder, "result"))
