"""Building blocks of the recipes: data, stages, runs and sampling."""
