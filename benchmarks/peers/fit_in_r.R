# Rscript fit_in_r.R data.table|broom DATA.csv SLOPES.csv: prints the best of three times, without the reading.
suppressPackageStartupMessages({ library(data.table); library(dplyr); library(broom) })
arguments <- commandArgs(trailingOnly = TRUE)
rows <- fread(arguments[2])
predictors <- setdiff(names(rows), c("g", "y"))

# regpipe's three tables. Only the decompositions run group by group; all else is vectorized.
by_hand <- function() {
  d <- copy(rows)
  p <- length(predictors) + 1
  design <- cbind(1, as.matrix(d[, ..predictors]))
  groups <- uniqueN(d$g)
  estimate <- unscaled <- matrix(0, p, groups)
  bp <- bent_rss <- numeric(groups)
  unit <- diag(p)
  d[, c("resid", "hat") := {
    x <- design[.I, , drop = FALSE]
    fit <- .lm.fit(x, y)
    inverse <- backsolve(fit$qr, unit, p)
    q <- x %*% inverse
    e <- fit$residuals
    excess <- e^2 - sum(e^2) / .N
    estimate[, .GRP] <<- fit$coefficients
    unscaled[, .GRP] <<- .rowSums(inverse^2, p, p)
    bp[.GRP] <<- .N * sum(crossprod(q, excess)^2) / sum(excess^2)
    bent_rss[.GRP] <<- sum(.lm.fit(cbind(x, (y - e)^2, (y - e)^3), y)$residuals^2)
    list(e, .rowSums(q^2, .N, p))
  }, by = g]
  d[, `:=`(e2 = resid^2, step2 = (resid - shift(resid))^2, share = resid^2 / (1 - hat)), by = g]
  glance <- d[, .(n = .N, rss = sum(e2), var_y = var(y), mean_y = mean(y), mean_x = mean(x1), sd_x = sd(x1),
    steps = sum(step2, na.rm = TRUE), worst = max(share)), by = g]
  glance[, `:=`(df = n - p, r_squared = 1 - rss / (var_y * (n - 1)), log_lik = -n / 2 * (log(2 * pi * rss / n) + 1))]
  glance[, `:=`(sigma = sqrt(rss / df), adj_r_squared = 1 - (1 - r_squared) * (n - 1) / df,
    statistic = r_squared / (p - 1) / ((1 - r_squared) / df), aic = 2 * (p + 1) - 2 * log_lik,
    bic = log(n) * (p + 1) - 2 * log_lik, durbin_watson = steps / rss)]
  glance[, `:=`(p_value = pf(statistic, p - 1, df, lower.tail = FALSE), bp = pchisq(bp, p - 1, lower.tail = FALSE),
    reset = pf((rss - bent_rss) / 2 / (bent_rss / (df - 2)), 2, df - 2, lower.tail = FALSE),
    outlier = pmin(1, 2 * n * pt(-sqrt(worst * (df - 1) / (rss - worst)), df - 1)))]
  d[glance, on = "g", `:=`(fitted = y - resid, std_resid = resid / (i.sigma * sqrt(1 - hat)),
    sigma = sqrt((i.rss - share) / (i.df - 1)), cooksd = share * hat / ((1 - hat) * p * i.sigma^2))]
  terms <- data.table(g = rep(glance$g, each = p), term = c("(Intercept)", predictors), estimate = c(estimate),
    std_error = sqrt(c(unscaled)) * rep(glance$sigma, each = p), df = rep(glance$df, each = p))
  terms[, margin := qt(0.975, df[1]) * std_error, by = df]
  terms[, `:=`(statistic = estimate / std_error, conf_low = estimate - margin, conf_high = estimate + margin)]
  terms[, p_value := 2 * pt(-abs(statistic), df)]
  terms[, p_adjusted := p.adjust(p_value, "BH"), by = term]
}

with_broom <- function() {
  fits <- as_tibble(rows) |> nest_by(g) |> mutate(fit = list(lm(reformulate(predictors, "y"), data)))
  summarise(fits, glance(fit), .groups = "drop")
  summarise(fits, augment(fit), .groups = "drop")
  summarise(fits, tidy(fit, conf.int = TRUE), .groups = "drop")
}

work <- if (arguments[1] == "broom") with_broom else by_hand
seconds <- replicate(3, system.time(found <<- suppressWarnings(work()))[["elapsed"]])
fwrite(as.data.table(found)[term == "x1", .(g, slope = estimate)], arguments[3])
cat(min(seconds))
