# ICH Q1E the slow and plain way: lm() for each model, anova() to choose, and uniroot() on predict().
# Rscript shelf_life.R cases.json answers.json
library(jsonlite)
arguments <- commandArgs(TRUE)

one_study <- function(case, rows) {
  settings <- case$shelf_life
  scale <- if (startsWith(case$formula, "log")) log else identity
  rows$y <- scale(rows$y)
  if (is.null(case$weights)) rows$w <- 1
  limits <- scale(c(lower = rows$low[1], upper = rows$high[1]))
  lots <- sort(unique(rows$lot))
  fits <- list(common = lm(y ~ month, rows, weights = w))
  p <- c(NA, NA)
  if (length(lots) > 1) {
    fits$common_slope <- lm(y ~ lot + month, rows, weights = w)
    fits$separate <- lm(y ~ lot * month, rows, weights = w)
    p <- c(anova(fits$common_slope, fits$separate)[2, 6], anova(fits$common, fits$common_slope)[2, 6])
  }
  model <- if (isTRUE(p[1] < 0.25)) "separate" else if (isTRUE(p[2] < 0.25)) "common_slope" else "common"
  batches <- do.call(rbind, lapply(lots, function(lot) {
    fit <- fits[[model]]
    if (model == "separate" && isFALSE(settings$pooled_mse)) fit <- lm(y ~ month, rows[rows$lot == lot, ], weights = w)
    level <- if (anyNA(limits)) 0.9 else 0.95
    at <- function(month) predict(fit, data.frame(lot, month), interval = "confidence", level = level)
    lives <- vapply(1:2, function(side) {
      room <- function(month) c(1, -1)[side] * (at(month)[, 1 + side] - limits[[side]])
      if (is.na(limits[side])) Inf else if (room(0) < 0) 0 else if (room(1e7) > 0) Inf else
        uniroot(room, c(0, 1e7), tol = 1e-11)$root
    }, 0)
    line <- at(0:1)[, 1]
    data.frame(
      lot, intercept = line[[1]], slope = line[[2]] - line[[1]], shelf_life = min(lives),
      limit = names(limits)[which.min(lives)]
    )
  }))
  first <- batches[which.min(batches$shelf_life), ]
  meets <- is.finite(first$shelf_life)
  reached <- min(tapply(rows$month, rows$lot, max))
  list(
    shelf_life = data.frame(
      model, slopes_p_value = p[1], intercepts_p_value = if (model == "separate") NA else p[2],
      shelf_life = first$shelf_life, limit = if (meets) first$limit else NA,
      limiting_batch = if (meets && model != "common") first$lot else NA,
      supported = min(first$shelf_life, 2 * reached, reached + 12)
    ),
    batches = batches[1:4]
  )
}

answers <- lapply(read_json(arguments[1]), function(case) {
  rows <- read.csv(case$data)
  studies <- unname(lapply(split(rows, rows$product), one_study, case = case))
  sapply(names(studies[[1]]), function(name) do.call(rbind, lapply(studies, `[[`, name)), simplify = FALSE)
})
write_json(answers, arguments[2], digits = NA, na = "null", dataframe = "columns")
