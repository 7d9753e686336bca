"""Structured skipgram, with subwords (Ling et al. 2015; Bojanowski et al. 2017)."""
