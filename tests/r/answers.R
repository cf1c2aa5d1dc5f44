# R's answers to regression cases: Rscript answers.R CASES.json ANSWERS.json
# A case has `data` (a CSV file with the group in `g`), `formula`, and options named as in a config.
suppressPackageStartupMessages({ library(jsonlite); library(sandwich); library(lmtest) })
invisible(Sys.setlocale("LC_COLLATE", "C"))

source(file.path(dirname(sub("--file=", "", grep("--file=", commandArgs(), value = TRUE))), "features.R"))

level_of <- function(case) if (is.null(case$level)) 0.95 else case$level

weigh <- function(rows, case) if (is.null(case$weights)) rep(1, nrow(rows)) else eval(str2lang(case$weights), rows)

usable <- function(rows, case) {
  rows[complete.cases(rows[c(all.vars(as.formula(case$formula)), case$cluster)], weigh(rows, case)), ]
}

covariance <- function(fit, rows, case) {
  switch(if (is.null(case$standard_errors)) "classical" else case$standard_errors,
    classical = vcov(fit, complete = FALSE),
    cluster = vcovCL(fit, cluster = rows[[case$cluster]], type = "HC1"),
    `newey-west` = NeweyWest(fit, lag = case$lags, prewhite = FALSE, adjust = TRUE),
    vcovHC(fit, type = case$standard_errors))
}

# lmtest ignores an offset and refuses weights, so it gets the problem with both applied.
diagnostics <- function(fit, y, x, w) {
  root <- sqrt(w)
  scaled <- list(y = y * root, x = x * root)
  line <- drop(x %*% coef(fit)[colnames(x)])
  found <- list(
    durbin_watson = unname(dwtest(y ~ 0 + x, data = scaled, exact = FALSE)$statistic),
    outlier_p_value = min(1, length(y) * 2 * pt(-max(abs(rstudent(fit)), na.rm = TRUE), fit$df.residual - 1)))
  if (ncol(x) > 1) found$bp_p_value <- unname(bptest(y ~ 0 + x, y ~ 0 + z, data = c(scaled, list(z = x)))$p.value)
  # Where the powers repeat the predictors, what R's QR makes of them is rounding.
  powers <- cbind(line^2, line^3) * root
  if (qr(cbind(scaled$x, powers), tol = 1e-5)$rank == ncol(x) + 2 && fit$df.residual > 2) {
    found$reset_p_value <- if (all(w == 1)) resettest(y ~ 0 + x, data = scaled)$p.value else
      anova(lm(y ~ 0 + x, scaled), lm(y ~ 0 + x + powers, scaled))[2, "Pr(>F)"]
  }
  found
}

group_answers <- function(rows, case, whole = TRUE) {
  formula <- as.formula(case$formula)
  rows <- usable(rows, case)
  if (!is.null(case$order_by)) rows <- rows[order(rows[[case$order_by]]), ]
  for (name in names(case$reference)) rows[[name]] <- relevel(factor(rows[[name]]), case$reference[[name]])
  rows$.w <- weigh(rows, case)
  fit <- if (is.null(case$weights)) lm(formula, rows) else lm(formula, rows, weights = .w)
  level <- level_of(case)
  estimate <- coef(fit)
  kept <- !is.na(estimate)
  df <- if (is.null(case$cluster)) fit$df.residual else length(unique(rows[[case$cluster]])) - 1
  v <- covariance(fit, rows, case)
  se <- replace(estimate, kept, sqrt(diag(v)))
  margin <- se * qt((1 + level) / 2, df)

  # R before 4.3 credits an offset to R^2 and F.
  y <- c(model.response(fit$model)) - if (is.null(fit$offset)) 0 else fit$offset
  x <- model.matrix(fit)[, kept, drop = FALSE]
  found <- list(g = rows$g[1], largest_hat = max(hatvalues(fit)), condition = kappa(x, exact = TRUE),
    coefficients = list(term = names(estimate), estimate = estimate, std_error = se, statistic = estimate / se,
      p_value = 2 * pt(-abs(estimate / se), df), conf_low = estimate - margin, conf_high = estimate + margin))
  if (!is.null(case$method)) return(c(found[1:3], huber_answers(fit, y, x, rows, level)))
  if (!whole) return(found)
  intercept <- attr(terms(fit), "intercept")
  z <- x[, seq_len(ncol(x)) > intercept, drop = FALSE]
  plain <- summary(lm(if (!ncol(z)) y ~ 1 else if (intercept) y ~ z else y ~ 0 + z, weights = rows$.w))
  glance <- c(list(nobs = nobs(fit), r_squared = plain$r.squared, adj_r_squared = plain$adj.r.squared,
    sigma = sigma(fit), df_residual = fit$df.residual, log_lik = c(logLik(fit)), aic = AIC(fit), bic = BIC(fit),
    deviance = deviance(fit)), diagnostics(fit, y, x, rows$.w))
  if (ncol(z)) {
    slopes <- colnames(z)
    spread <- cov2cor(v[slopes, slopes, drop = FALSE])
    t <- estimate[slopes] / se[slopes]
    if (all(is.finite(spread)) && rcond(spread) > 1e-7) {
      glance$statistic <- drop(t %*% solve(spread, t)) / ncol(z)
      glance$p_value <- pf(glance$statistic, ncol(z), df, lower.tail = FALSE)
    }
  }
  table <- anova(fit)
  found <- c(found, list(
    glance = glance,
    anova = list(term = rownames(table), df = table$Df, sumsq = table$`Sum Sq`, meansq = table$`Mean Sq`,
      statistic = table$`F value`, p_value = table$`Pr(>F)`),
    augmented = list(.row = rows$.row, .fitted = fitted(fit), .resid = resid(fit), .hat = hatvalues(fit),
      .sigma = lm.influence(fit)$sigma, .cooksd = cooks.distance(fit), .std_resid = rstandard(fit))))
  if (all(kept) && is.null(case$standard_errors)) {
    new <- within(head(rows, 3), { x <- x + 0.5; z <- z * 1.25 })
    at <- function(kind) predict(fit, new, interval = kind, level = level, se.fit = TRUE, weights = weigh(new, case))
    mean <- at("confidence")
    single <- at("prediction")$fit
    found$new <- new$.row
    found$predictions <- list(.fitted = mean$fit[, 1], .se_fit = mean$se.fit, .conf_low = mean$fit[, 2],
      .conf_high = mean$fit[, 3], .pred_low = single[, 2], .pred_high = single[, 3])
    back <- switch(deparse(formula[[2]]), "log(y)" = exp, "sqrt(y)" = function(root) (root * (root > 0))^2)
    if (!is.null(back)) found$predictions[c(".response", ".response_low", ".response_high")] <- asplit(back(single), 2)
  }
  found
}

pooling <- function(data, case) {
  if (!length(labels(terms(as.formula(case$formula))))) return(NULL)
  data <- usable(data, case)
  data$.w <- weigh(data, case)
  fit <- function(change) lm(update(as.formula(case$formula), change), data, weights = .w)
  test <- anova(fit(. ~ . + g), fit(. ~ . * g))
  shift <- anova(fit(. ~ .), fit(. ~ . + g))
  list(hypothesis = c("slopes", "intercepts"), df = c(test$Df[2], shift$Df[2]),
    df_residual = c(test$Res.Df[2], shift$Res.Df[2]), statistic = c(test$F[2], shift$F[2]),
    p_value = c(test$`Pr(>F)`[2], shift$`Pr(>F)`[2]))
}

attempt <- function(work) tryCatch(suppressWarnings(work), error = function(e) list(error = conditionMessage(e)))

answers <- function(case) {
  data <- read.csv(case$data, check.names = FALSE, na.strings = "")
  data$.row <- seq_len(nrow(data))
  data$day <- as.Date(data$day)
  list(groups = unname(lapply(split(data, data$g), function(rows)
      c(attempt(group_answers(in_period(rows, case, "baseline"), case)), feature_answers(rows, case, data)))),
    pooling = if (is.null(c(case$standard_errors, case$method))) attempt(pooling(in_period(data, case, "baseline"), case)))
}

files <- commandArgs(trailingOnly = TRUE)
write_json(lapply(read_json(files[1]), answers), files[2], digits = I(12), na = "null", null = "null")
