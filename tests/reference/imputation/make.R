# Reference values for tests/test_imputation.py, from mice. Run in this folder.
library(mice)
library(survival)
set.seed(18)
n <- 120
d <- data.frame(a = rnorm(n), b = rbinom(n, 1, 0.4), g = factor(sample(c("p", "q", "r"), n, TRUE)))
d$a <- round(d$a, 2)
d$c <- round(50 + 5 * d$a + 8 * rnorm(n))
eta <- 0.8 * d$a + 0.5 * (d$g == "r")
d$level <- round(eta + rnorm(n), 2)
d$ill <- rbinom(n, 1, plogis(eta))
d$time <- ceiling(rexp(n, exp(eta) / 20))
for (name in c("a", "c", "g", "level")) d[runif(n) < 0.2, name] <- NA
imputed <- mice(d, m = 6, printFlag = FALSE)
write.csv(complete(imputed, "long", include = TRUE), "stack.csv", row.names = FALSE)

fitters <- list(
  linear = function(terms, e) lm(reformulate(c("1", terms), "level"), e),
  logistic = function(terms, e) {
    fit <- glm(reformulate(c("1", terms), "ill"), binomial, e, control = list(epsilon = 1e-13))
    glm(formula(fit), binomial, e, start = coef(fit))
  },
  cox = function(terms, e) {
    coxph(reformulate(terms, "Surv(time, ill)"), e, eps = 1e-12, toler.chol = 1e-14)
  }
)
fits <- function(family, terms) as.mira(lapply(complete(imputed, "all"), fitters[[family]], terms = terms))
test <- function(family, terms, term) {
  whole <- fits(family, terms)
  if (term == "g") {
    result <- D1(whole, fits(family, setdiff(terms, "g")), dfcom = pool(whole)$pooled$dfcom[1])$result
    return(c(result[1], result[4]))
  }
  row <- summary(pool(whole))
  row <- row[row$term == term, ]
  c(row$statistic^2, row$p.value)
}
estimates <- tests <- steps <- list()
for (family in names(fitters)) {
  terms <- c("a", "b", "c", "g")
  pooled <- pool(fits(family, terms))$pooled
  estimates[[family]] <- with(pooled, data.frame(family, coef = estimate, se = sqrt(t), df, missing_information = fmi))
  found <- sapply(terms, test, family = family, terms = terms)
  tests[[family]] <- data.frame(family, term = terms, statistic = found[1, ], p = found[2, ])
  while (max(p <- sapply(terms, test, family = family, terms = terms)[2, ]) > 0.05) {
    steps[[length(steps) + 1]] <- data.frame(family, term = terms[which.max(p)], p = max(p))
    terms <- terms[-which.max(p)]
  }
}
for (name in c("estimates", "tests", "steps")) {
  write.csv(do.call(rbind, get(name)), paste0(name, ".csv"), row.names = FALSE)
}
