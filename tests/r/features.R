# R's answers for Huber fits, rivals, rolling windows and monitoring. answers.R reads this file.

huber_answers <- function(plain, y, x, rows, level) {
  fit <- MASS::rlm(x, y, weights = rows$.w, acc = 1e-13, maxit = 1000)
  if (!fit$converged || fit$s < 1e-6 * sd(y)) stop("rlm finds no scale, or does not converge")
  table <- summary(fit)$coefficients
  spread <- function(values) replace(coef(plain), !is.na(coef(plain)), values)
  margin <- table[, 2] * qt((1 + level) / 2, plain$df.residual)
  list(coefficients = list(term = names(coef(plain)), estimate = spread(table[, 1]), std_error = spread(table[, 2]),
      statistic = spread(table[, 3]), p_value = spread(2 * pt(-abs(table[, 3]), plain$df.residual)),
      conf_low = spread(table[, 1] - margin), conf_high = spread(table[, 1] + margin)),
    glance = list(nobs = length(y), sigma = fit$s, df_residual = plain$df.residual, r_squared = NA, aic = NA),
    augmented = list(.row = rows$.row, .resid = resid(fit), .weight = fit$w))
}

rival_answers <- function(rows, case) {
  formulas <- c(case$formula, unlist(case$rivals))
  for (formula in formulas) rows <- usable(rows, list(formula = formula, weights = case$weights, cluster = case$cluster))
  table <- do.call(rbind, lapply(formulas, function(formula) {
    found <- group_answers(rows, list(formula = formula, weights = case$weights, standard_errors = "classical"))
    if (found$glance$df_residual < 1 || found$condition > 1e7) stop("a rival is saturated or ill-conditioned")
    loo <- with(found$augmented, if (max(.hat) < 1 - 1e-10) sqrt(mean((.resid / (1 - .hat))^2)) else NA)
    data.frame(formula, found$glance[c("nobs", "df_residual", "r_squared", "adj_r_squared", "sigma", "aic", "bic")], loo_rmse = loo)
  }))
  as.list(cbind(table, best = seq_along(formulas) == which.min(round(table$bic, 6))))
}

rolling_answers <- function(rows, case, times) {
  rows <- usable(rows, case)
  rows <- rows[order(rows[[case$order_by]]), ]
  time <- rows[[case$order_by]]
  window <- case$rolling$window
  step <- case$rolling$step
  if (is.character(window)) {
    days <- function(span) as.numeric(sub("d", "", span))
    ends <- seq(as.numeric(max(times)), as.numeric(min(times)) + days(window), -if (is.null(step)) days(window) / 4 else days(step))
    windows <- lapply(rev(ends), function(end) which(as.numeric(time) > end - days(window) & as.numeric(time) <= end))
  } else {
    ends <- if (nrow(rows) >= window) seq(nrow(rows), window, -if (is.null(step)) window %/% 4 else step)
    windows <- lapply(rev(ends), function(end) (end - window + 1):end)
  }
  found <- do.call(rbind, lapply(windows, function(own) {
    fit <- group_answers(rows[own, ], case, whole = FALSE)
    if (length(own) < length(fit$coefficients$term) + 3 || fit$largest_hat > 1 - 1e-6 || fit$condition > 1e7) stop("a window is too thin")
    data.frame(window_start = time[min(own)], window_end = time[max(own)], nobs = length(own),
      fit$coefficients[c("term", "estimate", "std_error", "conf_low", "conf_high")])
  }))
  if (is.null(found)) list(term = character()) else as.list(found)
}

in_period <- function(rows, case, period) {
  holds <- function(name) eval(str2lang(case$monitor[[name]]), rows)
  if (is.null(case$monitor)) return(rows)
  rows[which(if (period == "baseline") holds(period) else if (is.null(case$monitor$reporting)) !holds("baseline") else holds(period)), ]
}

monitor_answers <- function(rows, case) {
  ordered <- function(period, case) { own <- usable(in_period(rows, case, period), case); own[order(own[[case$order_by]]), ] }
  base <- ordered("baseline", case)
  # A prediction does not need the z of `x + z - z`.
  later <- ordered("reporting", modifyList(case, list(formula = update(as.formula(case$formula), . ~ .))))
  base$.w <- weigh(base, case)
  fit <- lm(as.formula(case$formula), base, weights = .w)
  if (anyNA(coef(fit))) stop("a term of the baseline is aliased")
  frame <- model.frame(terms(fit), later, xlev = fit$xlevels, na.action = na.pass)
  actual <- c(model.response(frame))
  resid <- unname(actual - predict(fit, later))
  s <- colSums(model.matrix(terms(fit), frame))
  e <- weighted.residuals(fit)
  rho <- max(0, sum(e[-1] * e[-length(e)]) / sum(e^2))
  error <- sqrt(drop(sigma(fit)^2 * sum(1 / weigh(later, case)) + s %*% vcov(fit) %*% s) * (1 + rho) / (1 - rho))
  ends <- sum(resid) + c(-1, 1) * error * qt((1 + level_of(case)) / 2, fit$df.residual)
  expected <- sum(actual - resid)
  table <- if (startsWith(case$formula, "log(")) {
    percent <- function(total) 100 * expm1(total / nrow(later))
    list(actual = NA, percent = percent(sum(resid)), conf_low = percent(ends[1]), conf_high = percent(ends[2]))
  } else list(actual = sum(actual), expected = expected, difference = sum(resid), percent = 100 * sum(resid) / abs(expected),
    conf_low = ends[1], conf_high = ends[2])
  list(monitor = c(list(n = nrow(later), p_value = 2 * pt(-abs(sum(resid)) / error, fit$df.residual)), table),
    reporting = list(.row = later$.row, .resid = resid, .cusum = cumsum(resid)))
}

feature_answers <- function(rows, case, data) c(
  if (!is.null(case$rivals)) list(rivals = attempt(rival_answers(in_period(rows, case, "baseline"), case))),
  if (!is.null(case$rolling)) list(rolling = attempt(rolling_answers(rows, case, data[[case$order_by]]))),
  if (!is.null(case$monitor) && is.null(case$method)) {
    found <- attempt(monitor_answers(rows, case))
    if (is.null(found$error)) found else list(monitor = found)
  })
