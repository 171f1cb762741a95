"""Actions from skeleton sequences, with ST-GCN (Yan et al. 2018)."""
