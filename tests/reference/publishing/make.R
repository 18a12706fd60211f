# Writes the synthetic data and R's values for them. Run it in this folder.
library(survival)
set.seed(17)
draw <- function(n, shrink) {
  d <- data.frame(
    age = round(rnorm(n, 60, 10)), treated = rbinom(n, 1, 0.4),
    stage = sample(c("a", "b", "c"), n, TRUE), marker = round(rlnorm(n, 6, 1)),
    site = sample(c("north", "south"), n, TRUE), copies = sample(1:3, n, TRUE),
    sampling = round(runif(n, 0.5, 4), 2), years = round(runif(n, 0.5, 3), 2))
  lp <- shrink * with(d, (age - 60) / 25 + (age - 60)^2 / 400 - 0.6 * treated +
                        0.5 * (stage == "c") * (1 + treated) + marker / 3000)
  event <- ceiling(12 * rweibull(n, 1 + d$treated, exp(-lp)))
  end <- sample(4:20, n, TRUE)
  d$time <- pmin(event, end)
  d$died <- as.integer(event <= end)
  d$entry <- floor(d$time * runif(n) * rbinom(n, 1, 0.5))
  d$ill <- rbinom(n, 1, plogis(lp - 0.5))
  d$visits <- rpois(n, d$years * exp(lp / 2))
  d$score <- round(lp + rnorm(n), 2)
  d
}
d <- draw(240, 1)
new <- draw(200, 0.7)
write.csv(d, "development.csv", row.names = FALSE)
write.csv(new, "validation.csv", row.names = FALSE)
exact <- coxph.control(eps = 1e-12, toler.chol = 1e-13, iter.max = 50)

grid <- expand.grid(ties = c("efron", "breslow"), strata = c(FALSE, TRUE), entry = c(FALSE, TRUE),
                    weights = c("none", "weights", "sampling_weights"), stringsAsFactors = FALSE)
cases <- lapply(seq_len(nrow(grid)), function(i) {
  g <- grid[i, ]
  own <- if (g$weights == "weights") d[rep(seq_len(nrow(d)), d$copies), ] else d
  own$w <- if (g$weights == "sampling_weights") own$sampling / mean(own$sampling) else 1
  f <- as.formula(paste(if (g$entry) "Surv(entry, time, died)" else "Surv(time, died)",
                        "~ age + treated + stage", if (g$strata) "+ strata(site)"))
  fit <- coxph(f, own, weights = w, ties = g$ties, control = exact, robust = FALSE, model = TRUE)
  base <- basehaz(fit, centered = FALSE)
  base <- base[diff(c(0, base$hazard)) != 0, ]
  risk <- function(t) sapply(1:6, function(j) 1 - summary(survfit(fit, new[j, ], se.fit = FALSE), t)$surv)
  c(list(id = paste(c(g$ties, if (g$strata) "strata", if (g$entry) "entry", g$weights), collapse = " ")), g,
    list(coef = unname(coef(fit)), time = base$time, hazard = base$hazard, risk_5 = risk(5),
         risk_12 = risk(12), zph = unname(cox.zph(fit)$table)))
})

contrast <- function(fit, high, low) {
  rows <- function(values) {
    at <- d[1, ]
    at[names(values)] <- values
    x <- model.matrix(delete.response(terms(fit)), at, xlev = fit$xlevels)
    x[, names(coef(fit))]
  }
  w <- rows(high) - rows(low)
  c(sum(w * coef(fit)), sqrt(drop(w %*% vcov(fit) %*% w)))
}
spline <- function(x) unname(Hmisc::rcspline.eval(x, c(45, 55, 65, 75), inclx = TRUE))
cox <- function(f) coxph(update(f, Surv(time, died) ~ .), d, control = exact, model = TRUE)
fit <- cox(~ spline(age) + treated * stage + marker)
q <- function(x, p) unname(quantile(x, p, type = 1))
both <- function(crude, high, low) c(contrast(fit, high, low), contrast(cox(crude), high, low))
bent <- 2:3
effects <- list(
  `age` = both(~ spline(age), list(age = q(d$age, 0.75)), list(age = q(d$age, 0.25))),
  `marker` = both(~ marker, list(marker = q(d$marker, 0.75)), list(marker = q(d$marker, 0.25))),
  `treated in c` = both(~ treated * stage, list(treated = 1, stage = "c"), list(treated = 0, stage = "c")),
  `b in treated` = both(~ treated * stage, list(treated = 1, stage = "b"), list(treated = 1, stage = "a")),
  curve_start = contrast(fit, list(age = q(d$age, 0.01)), list(age = q(d$age, 0.5))),
  nonlinearity = drop(coef(fit)[bent] %*% solve(vcov(fit)[bent, bent], coef(fit)[bent])))
curved <- lm(score ~ poly(age, 3) + treated, d)
effects$nonlinearity_f <- unlist(anova(lm(score ~ age + treated, d), curved)[2, c("F", "Df", "Pr(>F)")], use.names = FALSE)

tight <- glm.control(1e-13, 50)
logistic <- glm(ill ~ age + treated + stage, binomial, d, control = tight)
lp <- predict(logistic, new)
counts <- glm(visits ~ age + treated + stage + offset(log(years)), poisson, d, control = tight)
rate <- predict(counts, transform(new, years = 1))
fit <- cox(~ age + treated + stage)
horizon <- 10.5
cut <- transform(new, died = died * (time <= horizon), time = pmin(time, horizon), lp = predict(fit, new))
risk <- 1 - drop(summary(survfit(fit, new), horizon)$surv)
censoring <- survfit(Surv(time + 0.1 * (1 - died), 1 - died) ~ 1, new)  # after tied events
followed <- stepfun(censoring$time, c(1, censoring$surv))
known <- cut$died == 1 | new$time > horizon
validation <- list(
  logistic = list(
    predicted = unname(plogis(lp))[1:6], concordance = concordance(new$ill ~ lp)$concordance,
    calibration_slope = unname(coef(glm(new$ill ~ lp, binomial, control = tight))[2]),
    calibration_intercept = unname(coef(glm(new$ill ~ offset(lp), binomial, control = tight))),
    brier = mean((new$ill - plogis(lp))^2)),
  poisson = list(
    predicted = unname(exp(rate))[1:6],
    calibration_slope = unname(coef(glm(visits ~ rate + offset(log(years)), poisson, new, control = tight))[2]),
    calibration_intercept = unname(coef(glm(visits ~ offset(rate + log(years)), poisson, new, control = tight)))),
  linear = list(predicted = unname(predict(lm(score ~ age + treated + stage, d), new))[1:6]),
  cox = list(
    concordance = concordance(Surv(time, died) ~ lp, cut, reverse = TRUE)$concordance,
    calibration_slope = unname(coef(coxph(Surv(time, died) ~ lp, cut, control = exact))),
    calibration_intercept = log(sum(cut$died) / sum(predict(fit, cut, type = "expected"))),
    brier = mean(known * (cut$died - risk)^2 / followed(pmin(new$time, horizon))),
    observed = 1 - summary(survfit(Surv(time, died) ~ 1, new), horizon)$surv,
    predicted = mean(risk)))
late <- coxph(Surv(entry, time, died) ~ age + treated + stage + strata(site) + offset(years / 4), d,
              control = exact, model = TRUE)
early <- subset(cut, entry < horizon)
early$lp <- drop(model.matrix(~ age + treated + stage, early)[, -1] %*% coef(late))
expected <- sapply(split(early, seq_len(nrow(early))), function(row)
  diff(summary(survfit(late, row, se.fit = FALSE), c(row$entry, row$time), extend = TRUE)$cumhaz))
validation$late <- list(
  concordance = concordance(Surv(entry, time, died) ~ I(lp + years / 4) + strata(site), early,
                            weights = sampling, reverse = TRUE)$concordance,
  calibration_slope = unname(coef(coxph(Surv(entry, time, died) ~ lp + strata(site) + offset(years / 4),
                                        early, weights = sampling, control = exact))),
  calibration_intercept = log(sum(early$died * early$sampling) / sum(expected * early$sampling)))
validation_se <- list(
  concordance = sqrt(concordance(Surv(time, died) ~ lp, cut, reverse = TRUE)$var),
  calibration_slope = sqrt(drop(vcov(coxph(Surv(time, died) ~ lp, cut, robust = TRUE)))),
  observed = summary(survfit(Surv(time, died) ~ 1, new), horizon)$std.err)

writeLines(jsonlite::toJSON(list(survival = as.character(packageVersion("survival")), cases = cases,
                                 effects = effects, validation = validation,
                                 validation_se = validation_se),
                            auto_unbox = TRUE, digits = I(12)), "cases.json")
