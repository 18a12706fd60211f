# Rscript experiments/rotterdam.R FOLDER
# Writes the two cohorts with the same columns, and R's values for experiments/rotterdam.py.
library(survival)
folder <- commandArgs(TRUE)[1]
dir.create(folder, showWarnings = FALSE)

# The trial took only node-positive patients. A death after the end of follow-up for recurrence is
# censored there.
cohort <- subset(rotterdam, nodes > 0)
cohort$status <- with(cohort, as.integer(recur == 1 | (death == 1 & dtime == rtime)))
cohort$rfstime <- cohort$rtime
trial <- transform(gbsg, size = cut(size, c(0, 20, 50, Inf), levels(cohort$size)))
write.csv(cohort, file.path(folder, "rotterdam.csv"), row.names = FALSE)
write.csv(trial, file.path(folder, "gbsg.csv"), row.names = FALSE)

knots <- Hmisc::rcspline.eval(cohort$age, nk = 4, knots.only = TRUE)
spline <- function(x) Hmisc::rcspline.eval(x, knots, inclx = TRUE)
exact <- coxph.control(eps = 1e-12, toler.chol = 1e-13)
fit <- step(trace = 0, coxph(
  Surv(rfstime, status) ~ spline(age) + meno + size + I(grade > 2) + log(nodes) + log1p(pgr) +
    log1p(er) + hormon, cohort, control = exact, model = TRUE))

horizon <- 1826.25
cut <- transform(trial, status = status * (rfstime <= horizon), rfstime = pmin(rfstime, horizon),
                 lp = predict(fit, trial))
risk <- 1 - drop(summary(survfit(fit, trial), horizon)$surv)
censoring <- survfit(Surv(rfstime + 0.1 * (1 - status), 1 - status) ~ 1, trial)
followed <- stepfun(censoring$time, c(1, censoring$surv))(cut$rfstime)
known <- cut$status == 1 | trial$rfstime > horizon
base <- unique(basehaz(fit, centered = FALSE)$hazard)
values <- list(
  coefficient = coef(fit), `standard error` = sqrt(diag(vcov(fit))),
  `proportional hazards` = cox.zph(fit)$table[, "chisq"],
  `baseline hazard` = base[base > 0] * exp(mean(predict(fit, reference = "zero"))), risk = risk,
  validation = c(
    concordance(Surv(rfstime, status) ~ lp, cut, reverse = TRUE)$concordance,
    coef(coxph(Surv(rfstime, status) ~ lp, cut, control = exact)),
    log(sum(cut$status) / sum(predict(fit, cut, type = "expected"))),
    mean(known * (cut$status - risk)^2 / followed),
    1 - summary(survfit(Surv(rfstime, status) ~ 1, trial), horizon)$surv, mean(risk)))
write.csv(data.frame(what = rep(names(values), lengths(values)), value = unlist(values)),
          file.path(folder, "r.csv"), row.names = FALSE)
