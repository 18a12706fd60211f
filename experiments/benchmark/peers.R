# One R entrant: Rscript peers.R FOLDER NAME. For each line of input it does one timed pass and
# prints a line of JSON, as entrant.py does. Each peer is called through its leanest entry point.
arguments <- commandArgs(TRUE)
folder <- arguments[1]
name <- arguments[2]
cell <- jsonlite::fromJSON(file.path(folder, "cell.json"))
n <- cell$n
p <- cell$p
count <- file.size(file.path(folder, "y.bin")) / (8 * n)

doubles <- function(what, each) {
  path <- file.path(folder, paste0(what, ".bin"))
  if (file.exists(path)) matrix(readBin(path, "double", each * count), each)
}
stored <- list(x = doubles("x", n * p), y = doubles("y", n), time = doubles("time", n),
               strata = doubles("strata", n), entry = doubles("entry", n))
offset <- as.integer(cell$family %in% c("logistic", "linear", "poisson"))
sets <- lapply(seq_len(count), function(r) {
  x <- matrix(stored$x[, r], n, p, byrow = TRUE)
  time <- if (is.null(stored$time)) rep(1, n) else stored$time[, r]
  list(x = x, design = if (offset) cbind(1, x) else x, y = stored$y[, r],
       outcome = if (cell$entry) survival::Surv(stored$entry[, r], time, stored$y[, r])
                 else if (!offset) survival::Surv(time, stored$y[, r]),
       strata = if (!is.null(stored$strata)) as.integer(stored$strata[, r]))
})
rm(stored)

# Each fitter gives the coefficients of `design`, and their covariance if a search needs it.
fitter <- switch(sub(" .*", "", name),
  fastglm = {
    family <- binomial()
    fit <- fastglm::fastglmPure
    function(design, d) {
      found <- fit(design, d$y, family, method = 2)
      list(coef = found$coefficients, se = found$se,
           covariance = if (cell$method == "abe") chol2inv(chol(crossprod(design * sqrt(found$weights)))))
    }
  },
  lm.fit = function(design, d) {
    found <- .lm.fit(design, d$y)
    covariance <- chol2inv(found$qr) * sum(found$residuals^2) / (n - ncol(design))
    list(coef = found$coefficients, se = sqrt(diag(covariance)))
  },
  one = , survival = {
    control <- survival::coxph.control()
    exact <- cell$cases > 1  # coxexact.fit fails unless it is asked for residuals
    fit <- if (exact) survival:::coxexact.fit else if (cell$entry) survival::agreg.fit else survival::coxph.fit
    function(design, d) {
      found <- fit(design, d$outcome, d$strata, NULL, NULL, control, NULL, "efron", NULL, exact)
      list(coef = found$coefficients, se = sqrt(diag(found$var)), covariance = found$var)
    }
  })

# Backward elimination by Wald tests, with the change-in-estimate veto for ABE.
eliminate <- function(d) {
  kept <- seq_len(p + offset)
  abe <- cell$method == "abe"
  scale <- if (abe) apply(d$design, 2, sd)
  while (length(kept)) {
    fit <- fitter(d$design[, kept, drop = FALSE], d)
    z <- abs(fit$coef / fit$se)
    limit <- qt(if (abe) 0.9 else 0.975, if (cell$family == "linear") n - length(kept) else Inf)
    weak <- Filter(function(j) z[j] < limit && j > offset, order(z))
    harmless <- function(j) !abe ||
      all(abs(fit$coef[j] * fit$covariance[-j, j] / fit$covariance[j, j]) * scale[kept[-j]] < log(1.05))
    leaving <- Find(harmless, weak)
    if (is.null(leaving)) break
    kept <- kept[-leaving]
  }
  replace(numeric(p + offset), kept, fit$coef[seq_along(kept)])[seq_len(p) + offset]
}

chosen <- function(columns) as.numeric(seq_len(p) %in% columns)
rfast <- function(d) switch(paste(cell$family, cell$method),
  "logistic fit" = Rfast::glm_logistic(d$x, d$y, full = TRUE)$info[-1, 1],
  "linear fit" = Rfast::lmfit(d$design, d$y)$be[-1],
  "logistic backward" = chosen(Rfast::bs.reg(d$y, d$x, 0.05, "logistic")$vars),
  "logistic forward" = chosen(Rfast::fs.reg(d$y, d$x, 0.05, -1e6, "logistic")[, 1]),
  "linear forward" = chosen(Rfast::cor.fsreg(d$y, d$x, threshold = 0.05, tolb = -1e6, stopping = "BIC")[, 1]))

# A sampler stores its draws of beta and gamma for the shared estimate of effective sample size.
keep <- function(beta, gamma) {
  writeBin(as.double(t(cbind(beta, gamma))), file.path(folder, "draws"))
  colMeans(gamma)
}
burn <- cell$peer_draws %/% 30 + 10
boom <- function(d) {
  weights <- list(DA = c(1, 0, 0), mixed = c(1, 1, 1) / 3, TIM = c(0.5, 0, 0.5))[[sub(".* ", "", name)]]
  prior <- BoomSpikeSlab::SpikeSlabGlmPriorDirect(
    numeric(p + 1), diag(c(0.01, rep(1, p))), prior.inclusion.probabilities = c(1, rep(cell$w, p)))
  class(prior) <- c("LogitPrior", "SpikeSlabGlmPrior", class(prior))
  beta <- BoomSpikeSlab::logit.spike(d$y ~ d$x, burn + cell$peer_draws, prior = prior, ping = 0, seed = 1,
    sampler.weights = setNames(weights, c("DA", "RWM", "TIM")))$beta[-seq_len(burn), -1]
  keep(beta, beta != 0)
}
jags <- function(d) {
  rjags::load.module("glm", quiet = TRUE)
  text <- "model {
    for (i in 1:n) { y[i] ~ dbern(q[i]); logit(q[i]) <- a + inprod(x[i, ], beta) }
    for (j in 1:p) { gamma[j] ~ dbern(w); beta[j] ~ dnorm(0, ifelse(gamma[j] == 1, 1, 1000)) }
    a ~ dnorm(0, 0.01) }"
  model <- rjags::jags.model(textConnection(text), list(x = d$x, y = d$y, n = n, p = p, w = cell$w),
    list(gamma = rep(1, p), .RNG.name = "base::Mersenne-Twister", .RNG.seed = 1), n.adapt = 0, quiet = TRUE)
  update(model, burn, progress.bar = "none")
  draws <- rjags::coda.samples(model, c("beta", "gamma"), cell$peer_draws, progress.bar = "none")[[1]]
  keep(draws[, seq_len(p)], draws[, -seq_len(p)])
}

# The lasso. Every entrant has the same folds.
fold <- (seq_len(n) - 1) %% 10 + 1
lasso <- function(call, d, rows = TRUE, ...) switch(cell$family,
  cox = call(d$x[rows, ], d$outcome[rows], family = "cox", cox.ties = "efron", ...),
  call(d$x[rows, ], d$y[rows], family = c(linear = "gaussian", logistic = "binomial", poisson = "poisson")[[cell$family]], ...))
cross_validate <- function(d) {
  found <- lasso(glmnet::cv.glmnet, d, foldid = fold)
  found$glmnet.fit$beta[, found$index[1]]
}
paths <- function(d) {
  penalties <- lasso(glmnet::glmnet, d)$lambda
  for (left_out in 1:10) lasso(glmnet::glmnet, d, fold != left_out, lambda = penalties)
  0
}

# Best subset by BIC, always of a linear model.
subsets <- function(d) {
  found <- leaps:::leaps.exhaustive(leaps:::leaps.setup(d$x, d$y, nbest = 1, nvmax = p), really.big = TRUE)
  size <- which.min(n * log(found$ress) + log(n) * seq_len(p + 1))
  chosen(found$lopt[size * (size - 1) / 2 + seq_len(size)] - 1)
}

plain <- function(d) fitter(d$design, d)$coef[seq_len(p) + offset]
work <- switch(sub(" .*", "", name), Rfast = rfast, BoomSpikeSlab = boom, JAGS = jags, one = plain,
               cv.glmnet = cross_validate, glmnet = paths, leaps = subsets,
               if (cell$method == "fit") plain else eliminate)
package <- c(Rfast = "Rfast", BoomSpikeSlab = "BoomSpikeSlab", JAGS = "rjags",
             cv.glmnet = "glmnet", glmnet = "glmnet", leaps = "leaps")[sub(" .*", "", name)]
if (!is.na(package)) invisible(loadNamespace(package))

input <- file("stdin", "r")
each <- 1
while (length(readLines(input, 1))) {
  found <- vector("list", count)
  start <- Sys.time()
  for (turn in (seq_len(each) - 1) %% count + 1) found[[turn]] <- work(sets[[turn]])
  seconds <- as.double(Sys.time() - start, units = "secs")
  other_work <- name %in% c("one coxph.fit", "glmnet paths") || name == "leaps" && cell$family != "linear"
  answer <- if (!other_work) do.call(rbind, head(found, 20))
  cat(jsonlite::toJSON(list(seconds = seconds, count = each, answer = answer),
                       auto_unbox = TRUE, digits = NA, null = "null"), "\n")
  if (cell$method != "ssvs") each <- ceiling(0.15 * each / seconds)
}
