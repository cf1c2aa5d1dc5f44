# Calibration the slow and plain way: lm() for every fit, uniroot() for every solution.
# Rscript calibration.R cases.json answers.json
library(jsonlite)
arguments <- commandArgs(TRUE)

curve_of <- function(case, standards) {
  weigh <- function(rows) if (is.null(case$weights)) rep(1, nrow(rows)) else eval(str2lang(case$weights), rows)
  standards$.w <- weigh(standards)
  fit <- lm(as.formula(case$formula), standards, weights = .w)
  right <- delete.response(terms(fit))
  design <- function(x) suppressWarnings(model.matrix(right, model.frame(right, list(x = x), na.action = na.pass)))
  f <- function(x) drop(design(x) %*% coef(fit))
  ends <- range(standards$x[standards$x > 0])
  signs <- unique(sign(diff(f(seq(ends[1], ends[2], length.out = 2001)))))
  # A fine grid over the branch that holds the standards.
  steps <- exp(seq(-25, 10, length.out = 3000)) * ends[2]
  grid <- c(-rev(steps), 0, steps)
  heights <- f(grid)
  stops <- which(!is.finite(diff(heights)) | sign(diff(heights)) == -signs[1])
  branch <- (max(0, stops[grid[stops] < ends[1]]) + 1):min(length(grid), stops[grid[stops + 1] > ends[2]])
  list(
    fit = fit, f = f, ends = ends, sign = signs[1], weigh = weigh, grid = grid[branch],
    turns = length(signs) > 1 || anyNA(signs), heights = heights[branch],
    variance = function(x) rowSums((design(x) %*% vcov(fit)) * design(x))
  )
}

root <- function(g, ends) uniroot(g, sort(ends), tol = 1e-13 * max(abs(ends)))$root

solve_for <- function(curve, responses) vapply(responses, function(y) {
  at <- which(diff(curve$heights > y) != 0)
  if (curve$turns || !length(at)) NA_real_ else root(function(x) curve$f(x) - y, curve$grid[at[1] + 0:1])
}, 0)

one_run <- function(case, rows) {
  settings <- case$calibration
  judged <- !is.null(settings$accept)
  rows$response <- eval(as.formula(case$formula)[[2]], rows)
  known <- rows[rows$type != "unknown", ]
  standard <- known$type == "standard"
  counted <- standard & known$x > 0
  tolerance <- ifelse(standard & known$x == min(known$x[counted]), 20, 15)
  excess <- function(curve, i) {
    beyond <- abs(100 * solve_for(curve, known$response[i]) / known$x[i] - 100) - tolerance[i]
    ifelse(is.na(beyond), Inf, beyond)
  }
  used <- which(if (judged || !case$fits_blanks) counted else standard)
  repeat {
    curve <- curve_of(case, known[used, ])
    now <- if (isTRUE(settings$refit)) excess(curve, used) else 0
    if (all(now <= 0)) break
    others <- vapply(used, function(i) {
      without <- curve_of(case, known[setdiff(used, i), ])
      if (without$turns || excess(without, i) <= 0) NA else sum(excess(without, setdiff(used, i)) > 0)
    }, 0)
    if (all(is.na(others))) break
    used <- used[-order(others, -now)[1]]
  }
  found <- solve_for(curve, known$response)
  is_used <- seq_len(nrow(known)) %in% used
  passed <- ifelse(judged & known$x > 0, excess(curve, seq_len(nrow(known))) <= 0 & (is_used | !standard), NA)
  by_level <- function(which) tapply(passed[which], known$x[which], mean)
  levels <- unique(known$x[!standard])
  narrowed <- any(range(known$x[counted]) != curve$ends)
  accepted <- mean(passed[counted]) >= 0.75 && sum(by_level(counted) >= 0.5) >= 6 &&
    3 * sum(passed[!standard]) >= 2 * sum(!standard) && all(by_level(!standard) >= 0.5) &&
    !(narrowed && sum(levels >= curve$ends[1] & levels <= curve$ends[2]) < 3)
  if (curve$turns || !judged) accepted <- NA

  fit <- curve$fit
  t <- qt(0.975, df.residual(fit))
  unknown <- rows[rows$type == "unknown", ]
  samples <- lapply(split(unknown, factor(unknown$sample, unique(unknown$sample))), function(own) {
    y <- mean(own$response)
    own$y <- mean(own$y)
    v <- Vectorize(function(x) sigma(fit)^2 * sum(1 / curve$weigh(replace(own, "x", x))) / nrow(own)^2 + curve$variance(x))
    x <- solve_for(curve, y)
    error <- NA
    bounds <- c(NA, NA)
    if (!is.na(x) && all(curve$weigh(replace(own, "x", x)) > 0)) {
      h <- 1e-3 * abs(x)
      slope <- sum(c(1, -8, 8, -1) * curve$f(x + c(-2, -1, 1, 2) * h)) / (12 * h)
      error <- sqrt(v(x)) / abs(slope)
      bounds <- x + c(-t, t) * error
      if (identical(settings$interval, "inversion")) bounds <- vapply(c(-1, 1), function(side) {
        g <- function(x) (y - curve$f(x))^2 - t^2 * v(x)
        steps <- x + side * t * error * 1.3^(0:40)
        for (step in steps[steps > min(curve$grid) & steps < max(curve$grid)]) if (g(step) > 0) return(root(g, c(x, step)))
        last <- range(curve$grid)[1 + (side > 0)]
        if (g(last) > 0) root(g, c(x, last)) else NA
      }, 0)
    }
    place <- 1 + sum(curve$sign * y > curve$sign * curve$f(curve$ends))
    times <- own$dilution[1]
    data.frame(
      sample = own$sample[1], n = nrow(own), response = y, estimate = x * times, std_error = error * times,
      conf_low = bounds[1] * times, conf_high = bounds[2] * times,
      range = if (curve$turns) NA else c("below", "within", "above")[place], accepted
    )
  })

  limits <- c(NA, NA)
  if (case$formula == "y ~ x") {
    steep <- abs(coef(fit)[[2]])
    limits <- c(3.3, 10) * (if (is.null(case$weights)) sigma(fit) else sqrt(vcov(fit)[1, 1])) / steep
    if (identical(settings$limits, "din")) {
      error <- function(x) sqrt(sigma(fit)^2 + curve$variance(x)) / steep
      loq <- root(function(x) x - 3 * qt(0.995, df.residual(fit)) * error(x), c(0, 10 * curve$ends[2]))
      limits <- c(2 * qt(0.99, df.residual(fit)) * error(0), loq)
    }
  }
  list(
    recoveries = data.frame(nominal = known$x, found, passed, used = is_used),
    unknowns = do.call(rbind, unname(samples)),
    calibration = data.frame(
      lowest = curve$ends[1], highest = curve$ends[2], lod = limits[1], loq = limits[2],
      standards_passed = mean(passed[counted]), controls_passed = mean(passed[!standard]), accepted
    )
  )
}

answers <- lapply(read_json(arguments[1]), function(case) {
  rows <- read.csv(case$data)
  runs <- unname(lapply(split(rows, rows$run), one_run, case = case))
  sapply(names(runs[[1]]), function(name) do.call(rbind, lapply(runs, `[[`, name)), simplify = FALSE)
})
write_json(answers, arguments[2], digits = NA, na = "null", dataframe = "columns")
