"""Programs import this so that all_reduce can be compiled. Here it can be already."""
