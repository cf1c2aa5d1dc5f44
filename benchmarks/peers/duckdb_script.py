"""`y ~ x1` by `g` in hand-written SQL: estimates with errors, and each row's residual and influence.

It gives no p-values, intervals or diagnostics. As a script: python duckdb_script.py DATA.csv FOLDER
"""

import sys
from pathlib import Path

import duckdb

LINES = """
create temp table lines as
with moments as (
    select g, regr_count(y, x1) as n, regr_avgx(y, x1) as centre, regr_avgy(y, x1) as level,
           regr_sxx(y, x1) as sxx, regr_sxy(y, x1) as sxy, regr_syy(y, x1) as syy
    from readings group by g
)
select g, n, centre, sxx, sxy / sxx as slope, level - slope * centre as intercept,
       syy - slope * sxy as deviance, 1 - deviance / syy as r_squared, sqrt(deviance / (n - 2)) as sigma,
       sigma / sqrt(sxx) as slope_error, sigma * sqrt(1 / n + centre * centre / sxx) as intercept_error
from moments
"""
INFLUENCE = """
select g, x1, y, intercept + slope * x1 as fitted, y - fitted as resid,
       1 / n + (x1 - centre) * (x1 - centre) / sxx as hat, resid / (sigma * sqrt(1 - hat)) as std_resid,
       sigma * sqrt(greatest(n - 2 - std_resid * std_resid, 0) / (n - 3)) as sigma_without,
       std_resid * std_resid * hat / (2 * (1 - hat)) as cooksd
from readings join lines using (g)
"""


def from_frame(frame):
    with duckdb.connect() as database:
        database.register("readings", frame.to_arrow())
        database.execute(LINES)
        return database.table("lines").pl(), database.sql(INFLUENCE).pl()


def from_file(data, folder):
    with duckdb.connect() as database:
        database.execute("create temp table readings as select * from read_csv($data)", {"data": data})
        database.execute(LINES)
        for name, table in {"lines": database.table("lines"), "rows": database.sql(INFLUENCE)}.items():
            table.write_parquet(str(Path(folder, f"{name}.parquet")))
            table.write_csv(str(Path(folder, f"{name}.csv")))


if __name__ == "__main__":
    from_file(*sys.argv[1:])
