# Rscript wallisch.R FILE FAMILY: the terms that backward elimination by AIC keeps in each replicate.
library(survival)
arguments <- commandArgs(TRUE)
frame <- read.csv(arguments[1])
terms <- grep("^x", names(frame), value = TRUE)
kept <- sapply(split(frame, frame$replicate), function(d) {
  formula <- reformulate(terms, if (arguments[2] == "cox") "Surv(time, y)" else "y")
  full <- switch(arguments[2], linear = lm(formula, d), logistic = glm(formula, binomial, d), cox = coxph(formula, d))
  terms %in% attr(terms(step(full, trace = 0, k = as.numeric(arguments[3]))), "term.labels")
})
write.table(t(kept) + 0, stdout(), row.names = FALSE, col.names = FALSE)
