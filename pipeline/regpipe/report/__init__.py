"""A saved run -> sentences, plots, HTML and PDF."""
