"""Between frames and the core: a formula and a typed frame -> design columns -> a fit for each group."""

from regpipe.model.fits import Fits

__all__ = ["Fits"]
