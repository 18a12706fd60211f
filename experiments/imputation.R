# Rscript imputation.R simulate FILE FAMILY: pooled estimates of x1 in each replicate, by mice.
# Rscript imputation.R time FILE: the seconds that mice takes for 20 imputations of 10 cycles.
suppressMessages({
  library(mice)
  library(survival)
})
arguments <- commandArgs(TRUE)
frame <- read.csv(arguments[2])
set.seed(1)
if (arguments[1] == "time") {
  binary <- sapply(frame, function(values) all(values %in% c(0, 1, NA)))
  frame[binary] <- lapply(frame[binary], factor)
  cat(min(replicate(2, system.time(mice(frame, m = 20, maxit = 10, printFlag = FALSE))[["elapsed"]])))
  quit()
}
fitter <- switch(arguments[3],
  linear = function(d) lm(y ~ x1 + x2 + x3, d),
  logistic = function(d) glm(y ~ x1 + x2 + x3, binomial, d),
  cox = function(d) coxph(Surv(time, y) ~ x1 + x2 + x3, d)
)
rows <- lapply(split(frame[names(frame) != "replicate"], frame$replicate), function(d) {
  predictors <- d[names(d) != "time"]
  if (arguments[3] == "cox") predictors$hazard <- nelsonaalen(d, time, y)
  # With one incomplete column, the first cycle is already a draw from the last.
  imputed <- mice(predictors, m = 10, maxit = 1, printFlag = FALSE)
  fits <- lapply(1:10, function(j) fitter(replace(d, "x1", complete(imputed, j)["x1"])))
  pooled <- pool.scalar(sapply(fits, function(f) coef(f)[["x1"]]), sapply(fits, function(f) vcov(f)["x1", "x1"]),
                        n = if (arguments[3] == "cox") sum(d$y) else nrow(d), k = length(coef(fits[[1]])))
  data.frame(coef = pooled$qbar, margin = qt(0.975, pooled$df) * sqrt(pooled$t))
})
write.csv(do.call(rbind, rows), stdout(), row.names = FALSE)
