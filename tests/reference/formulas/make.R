# Writes data.csv, and cases.json with R's design matrices and Hmisc's knots.
# Run it in this folder: Rscript make.R
library(splines)
set.seed(12)
n <- 48
cells <- expand.grid(a = c("p", "q", "r"), b = c("u", "v"), g = c("k", "l"))
d <- data.frame(
  cells[sample(rep(1:12, 4)), ],
  x = round(rnorm(n, 50, 10), 1), z = round(runif(n, 1, 9), 2), w = round(rnorm(n), 2),
  flag = runif(n) < 0.5, center = sample(1:3, n, TRUE), ph.ecog = sample(0:4, n, TRUE),
  scale = round(rexp(n), 2), Treatment = sample(c("A", "B"), n, TRUE), y = round(rnorm(n), 2)
)
write.csv(d, "data.csv", row.names = FALSE, quote = FALSE)
rcs <- function(x, k) {
  if (length(k) == 1) Hmisc::rcspline.eval(x, nk = k, inclx = TRUE)
  else Hmisc::rcspline.eval(x, knots = k, inclx = TRUE)
}
center <- function(x) x - mean(x)

formulas <- c(
  "a + x", "a * b", "a * x", "x * z", "a:b + a + b", "a:x + x + a", "(a + b + x)^2", "(a + x + z)^3",
  "a * b * g", "a * b - a:b", "a * b * x - a:b:x", "a + a:x", "x + a:x", "a:x", "a:b", "a + a:b",
  "a / x", "a / b / x", "(a + b) / x", "a + b %in% a", "a + (x + z) %in% a", "a:x + b:x",
  "a:b + a:g", "a:b + a:g + b:g", "a:b:x + a", "x + z + a:x:z", "a:x + x:z", "a:b:g + a:b",
  "a - 1", "0 + x + a", "a + b - 1", "b + a - 1", "a * b - 1", "a:b - 1", "a:x - 1", "a / x - 1",
  "x + a:x - 1", "a:b + x + b + 0", "x * z - 1", "x + (a - 1)", "(0 + a) + x", "a + 0 + 1",
  "flag * x", "flag + flag:x", "flag + x - 1", "I(x > 50) / z",
  "x + factor(center)", "as.factor(center) * x", "Treatment * scale", "ph.ecog + log(ph.ecog + 1)",
  "factor(ph.ecog) + scale(scale)", "center(center) * a", "relevel(a, ref = 'q') * x",
  "factor(a, levels = c('r', 'p', 'q'))", "C(a, contr.sum) * x", "C(a, contr.helmert) * b",
  "x + I(x^2) + I(x^(1/2))", "a * (x + I(x^2))", "sqrt(z) + log(x, 2) + exp(w)",
  "I((x > 50) + (z > 5))", "I(-(x > 50))", "I((x > 50) & (z > 5))",
  "pmin(x, 55) + ifelse(z > 4, z, 0)",
  "poly(x, 3)", "b * poly(z, 2, raw = TRUE)", "bs(x, df = 5)", "b / bs(z, df = 4)",
  "rcs(x, 4) * b", "rcs(log(z), 3)", "rcs(x, c(40, 50, 60)) + a"
)
design <- function(text) {
  formula <- as.formula(paste("y ~", text))
  m <- model.matrix(formula, d)
  labels <- attr(terms(formula), "term.labels")
  # Four fixed combinations of the rows stand for each column, and keep the file small.
  probes <- sapply(1:4, function(k) sin(k * seq_len(n)))
  columns <- lapply(seq_along(labels), function(j) {
    unname(t(m[, attr(m, "assign") == j, drop = FALSE]) %*% probes)
  })
  list(id = text, terms = setNames(columns, labels))
}

samples <- list(
  small = round(rnorm(25), 2), medium = round(rnorm(99), 2), large = round(rnorm(150), 2),
  zeros = pmax(round(rnorm(200), 2), 0), few_beside_zeros = pmax(round(rnorm(60), 2), 0),
  ceiling = pmin(round(rnorm(200), 2), 1), both_ends = pmin(pmax(round(rnorm(300), 2), -1), 1),
  counts = rpois(150, 3), scores = sample(1:6, 120, TRUE),
  spike = c(rep(0, 140), round(rnorm(40), 2))
)
knots <- function(name) {
  each <- lapply(3:7, function(k) {
    suppressWarnings(Hmisc::rcspline.eval(samples[[name]], nk = k, knots.only = TRUE))
  })
  list(id = name, x = samples[[name]], knots = setNames(lapply(each, unname), 3:7))
}

lines <- function(items) {
  paste(sapply(items, jsonlite::toJSON, digits = I(11), auto_unbox = TRUE), collapse = ",\n")
}
cat('{"cases": [\n', lines(lapply(formulas, design)), '\n],\n"knots": [\n',
    lines(lapply(names(samples), knots)), "\n]}\n", sep = "", file = "cases.json")
