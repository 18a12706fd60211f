# Writes cases.json. Run from this folder: Rscript make.R
suppressMessages({library(survival); library(logistf); library(jsonlite)})
described <- function(fit) list(coef = unname(coef(fit)), se = unname(sqrt(diag(vcov(fit)))))
tight <- coxph.control(eps = 1e-12, toler.chol = 1e-13, iter.max = 50)
out <- list(versions = paste(R.version.string, "survival", packageVersion("survival"),
                             "logistf", packageVersion("logistf")))

cells <- read.csv("../pitfalls/empty_cell.csv")
exact <- logistf.control(maxit = 500, lconv = 1e-12, gconv = 1e-11, xconv = 1e-11)
fit <- logistf(case ~ age + smoker + rare_drug, cells, control = exact,
               plcontrol = logistpl.control(maxit = 500, lconv = 1e-11, xconv = 1e-11))
out$firth <- c(described(fit), list(lower = unname(fit$ci.lower), upper = unname(fit$ci.upper),
                                    p = unname(fit$prob), loglik = unname(fit$loglik["full"])))

tied <- read.csv("../pitfalls/tied_status12.csv")
tied$group <- (seq_len(nrow(tied)) - 1) %% 3
tied$weight <- 1 + (seq_len(nrow(tied)) - 1) %% 4
repeated <- tied[rep(seq_len(nrow(tied)), tied$weight), ]
for (ties in c("efron", "breslow")) {
  plain <- Surv(years, status) ~ treated + age
  grouped <- Surv(years, status) ~ treated + age + strata(group)
  fit <- coxph(grouped, tied, ties = ties, control = tight)
  out[[ties]] <- list(
    robust = described(coxph(plain, tied, ties = ties, robust = TRUE, control = tight)),
    strata = c(described(fit), list(loglik = fit$loglik[2], concordance = concordance(fit)$concordance)),
    strata_robust = described(coxph(grouped, tied, ties = ties, robust = TRUE, control = tight)),
    weights = described(coxph(plain, repeated, ties = ties, control = tight)),
    weights_robust = described(coxph(grouped, repeated, ties = ties, robust = TRUE, control = tight)))
}

matched <- read.csv("../abe/logistic_01.csv")
matched$set <- (seq_len(nrow(matched)) - 1) %/% 6
fit <- clogit(y ~ x1 + x2 + x3 + strata(set), matched, method = "exact", control = tight)
out$conditional <- c(described(fit), list(loglik = fit$loglik[2]))
write_json(out, "cases.json", digits = NA, auto_unbox = TRUE, pretty = TRUE)
