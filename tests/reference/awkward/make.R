# Draws awkward data for every family, and writes them with R's fits. Run from this folder.
suppressMessages({library(survival); library(jsonlite)})
set.seed(11)
rows <- 80
columns <- function(kind) {
  x <- matrix(rnorm(rows * 3), rows)
  switch(kind,
    outlier = x[sample(rows, 2) + c(0, rows)] <- 1000 * sample(c(-1, 1), 2, TRUE),
    lognormal = x[, 1:2] <- exp(2 * x[, 1:2]),
    collinear = x[, 2] <- x[, 1] + 1e-4 * x[, 2],
    year = x[, 1:2] <- outer(2010 + round(3 * x[, 1]), 1:2, "^"),
    ties = x[, 1:2] <- round(x[, 1:2]))
  signif(x, 10)
}
outcomes <- function(family, x, kind) {
  z <- if (kind == "year") scale(x) else x
  eta <- drop(z %*% c(0.6, -0.3, 0.4))
  set <- (seq_len(rows) - 1) %/% 5
  d <- data.frame(x = x, y = 0, time = 1, set = set, weight = 1)
  if (kind == "weights") d$weight <- sample(c(0, 1, 2, 3, 40), rows, TRUE)
  if (kind == "weights" && grepl("conditional", family)) d$weight <- sample(1:5, rows, TRUE)[set + 1]
  utility <- eta - log(rexp(rows))
  switch(family,
    linear = d$y <- signif(eta + rnorm(rows), 10),
    logistic = d$y <- rbinom(rows, 1, plogis(eta)),
    poisson = d$y <- rpois(rows, exp(pmin(eta, 8))),
    conditional_1 = d$y <- 1 * (ave(-utility, set, FUN = rank) <= 1),
    conditional_2 = d$y <- 1 * (ave(-utility, set, FUN = rank) <= 2),
    { d$time <- ceiling(rank(-utility) / if (kind %in% c("ties", "weights")) 20 else 1.3)
      d$y <- rbinom(rows, 1, 0.75) })
  d
}
fit <- function(family, d) {
  copy <- sequence(d$weight)
  d <- d[rep(seq_len(rows), d$weight), ]
  d$set <- paste(d$set, copy)
  tight <- coxph.control(eps = 1e-11, toler.chol = 1e-13, iter.max = 200)
  exact <- glm.control(1e-14, 200)
  switch(family,
    linear = lm(y ~ x.1 + x.2 + x.3, d),
    logistic = glm(y ~ x.1 + x.2 + x.3, binomial, d, control = exact),
    poisson = glm(y ~ x.1 + x.2 + x.3, poisson, d, control = exact),
    efron = , breslow = coxph(Surv(time, y) ~ x.1 + x.2 + x.3, d, ties = family, control = tight),
    coxph(Surv(rep(1, nrow(d)), y) ~ x.1 + x.2 + x.3 + strata(set), d, ties = "exact", control = tight))
}
data <- cases <- list()
for (family in c("linear", "logistic", "poisson", "efron", "breslow", "conditional_1", "conditional_2"))
  for (kind in c("outlier", "lognormal", "collinear", "year", "ties", "weights"))
    for (number in seq_len(as.integer(Sys.getenv("EACH", 4)))) {
      d <- outcomes(family, columns(kind), kind)
      complaint <- ""
      found <- tryCatch(
        withCallingHandlers(fit(family, d), warning = function(w) {
          complaint <<- conditionMessage(w)
          invokeRestart("muffleWarning")
        }),
        error = function(e) { complaint <<- conditionMessage(e); NULL })
      if (!is.null(found) && anyNA(coef(found))) complaint <- "a coefficient is missing"
      data[[length(data) + 1]] <- d
      cases[[length(cases) + 1]] <- list(
        family = family, kind = kind, complaint = complaint,
        coef = if (!is.null(found)) unname(tail(coef(found), 3)),
        se = if (!is.null(found)) unname(tail(sqrt(diag(vcov(found))), 3)))
    }
write.csv(do.call(rbind, data), gzfile("data.csv.gz"), row.names = FALSE)
versions <- paste(R.version.string, "survival", packageVersion("survival"))
write_json(list(versions = versions, rows = rows, cases = cases), "cases.json",
           digits = 11, auto_unbox = TRUE, null = "null", na = "null")
