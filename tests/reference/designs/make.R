# Reference values for tests/test_designs.py, from survival and sandwich. Run in this folder.
library(survival)
library(sandwich)
set.seed(17)
n <- 240
d <- data.frame(
  a = round(rnorm(n), 2), b = rbinom(n, 1, 0.4), c = round(runif(n, 20, 80)),
  g = sample(c("p", "q", "r"), n, TRUE), site = sample(1:3, n, TRUE), family = sample(1:60, n, TRUE),
  f = sample(1:3, n, TRUE), s = round(runif(n, 0.2, 9), 2), o = round(rnorm(n, 0, 0.6), 2),
  years = round(runif(n, 200, 9000)), start = sample(0:14, n, TRUE), set = rep(1:48, each = 5)
)
eta <- 0.6 * d$a + 0.5 * d$b + 0.4 * (d$g == "r") + rnorm(60, 0, 0.6)[d$family]
d$stop <- d$start + ceiling(rexp(n, exp(eta) / 9))
d$fine <- round(d$stop - runif(n, 0, 0.9), 6)
d$dead <- rbinom(n, 1, 0.7)
d$ill <- rbinom(n, 1, plogis(eta - 0.5))
d$count <- rpois(n, exp(eta) * d$years / 4000)
d$level <- round(eta + rnorm(n), 2)
write.csv(d, "data.csv", row.names = FALSE)

rows <- list()
keep <- function(case, coef, v, concordance = NA) {
  rows[[length(rows) + 1]] <<- data.frame(
    case, column = names(coef), coef = signif(coef, 12), se = signif(sqrt(diag(v)), 12), concordance
  )
}
tight <- coxph.control(eps = 1e-12, toler.chol = 1e-14, iter.max = 100, timefix = FALSE)
spelt <- function(case) if (case$weights) d[rep(seq_len(n), d$f), ] else d
switches <- list(offset = 0:1, weights = 0:1, sampling = 0:1, cluster = 0:1)
prepared <- function(case) {
  e <- spelt(case)
  e$w <- if (case$sampling) e$s else 1
  e$unit <- if (case$cluster) e$family else seq_len(nrow(e))
  e$shift <- if (case$offset) e$o else 0
  e
}

cases <- expand.grid(c(list(kind = c("efron", "breslow", "untied"), entry = 0:1, strata = 0:1), switches), stringsAsFactors = FALSE)
for (i in seq_len(nrow(cases))) {
  case <- cases[i, ]
  e <- prepared(case)
  e$t <- if (case$kind == "untied") e$fine else e$stop
  e$y <- if (case$entry) Surv(e$start, e$t, e$dead) else Surv(e$t, e$dead)
  e$k <- if (case$strata) e$site else 1
  fit <- coxph(y ~ a + b + c + g + strata(k) + offset(shift), e, weights = w, control = tight, model = TRUE,
               ties = if (case$kind == "breslow") "breslow" else "efron", robust = FALSE)
  v <- fit$var
  if (case$sampling || case$cluster) v <- crossprod(residuals(fit, "dfbeta", collapse = e$unit, weighted = TRUE))
  keep(case, coef(fit), v, signif(fit$concordance[["concordance"]], 12))
}

exact <- glm.control(epsilon = 1e-13, maxit = 100)
cases <- expand.grid(c(list(kind = c("logistic", "poisson", "linear"), entry = 0, strata = 0), switches), stringsAsFactors = FALSE)
for (i in seq_len(nrow(cases))) {
  case <- cases[i, ]
  e <- prepared(case)
  e$y <- switch(case$kind, logistic = e$ill, poisson = e$count, linear = e$level)
  if (case$kind == "poisson") e$shift <- e$shift + log(e$years)
  link <- switch(case$kind, logistic = binomial(), poisson = poisson(), linear = gaussian())
  fit <- suppressWarnings(glm(y ~ a + b + c + g + offset(shift), link, e, weights = w, control = exact))
  fit <- suppressWarnings(update(fit, start = coef(fit)))
  robust <- case$sampling || case$cluster
  keep(case, coef(fit), if (robust) vcovCL(fit, e$unit, type = "HC0", cadjust = FALSE) else vcov(fit))
}

for (offset in 0:1) {
  case <- data.frame(kind = "conditional_logistic", entry = 0, strata = 1, offset, weights = 0, sampling = 0, cluster = 0)
  e <- prepared(case)
  fit <- clogit(ill ~ a + b + c + g + strata(set) + offset(shift), e, control = tight)
  keep(case, coef(fit), vcov(fit))
}
write.csv(do.call(rbind, rows), "fits.csv", row.names = FALSE)

# Backward and forward selection by robust Wald tests, one refit at a time.
wald <- function(fitter, terms) {
  fit <- fitter(terms)
  sapply(terms, function(term) {
    j <- if (term == "g") c("gq", "gr") else term
    pchisq(drop(fit$coef[j] %*% solve(fit$v[j, j], fit$coef[j])), length(j), lower.tail = FALSE)
  })
}
fitters <- list(
  cox = function(terms) {
    fit <- coxph(reformulate(terms, "Surv(start, stop, dead)"), d, weights = s, cluster = family, control = tight)
    list(coef = coef(fit), v = vcov(fit))
  },
  logistic = function(terms) {
    fit <- suppressWarnings(glm(reformulate(terms, "ill"), binomial, d, weights = s, control = exact))
    fit <- suppressWarnings(update(fit, start = coef(fit)))
    list(coef = coef(fit), v = vcovCL(fit, d$family, type = "HC0", cadjust = FALSE))
  }
)
steps <- list()
for (kind in names(fitters)) {
  all <- terms <- c("a", "b", "c", "g", "o")
  while (max(p <- wald(fitters[[kind]], terms)) > 0.05) {
    steps[[length(steps) + 1]] <- data.frame(kind, method = "backward", term = names(which.max(p)), p = max(p))
    terms <- setdiff(terms, names(which.max(p)))
  }
  terms <- c()
  while (min(p <- sapply(setdiff(all, terms), function(t) wald(fitters[[kind]], c(terms, t))[[t]])) <= 0.3) {
    steps[[length(steps) + 1]] <- data.frame(kind, method = "forward", term = names(which.min(p)), p = min(p))
    terms <- c(terms, names(which.min(p)))
    if (length(terms) == length(all)) break
  }
}
write.csv(do.call(rbind, steps), "steps.csv", row.names = FALSE)
