"""Other people's layouts, in and out; and choosing subsets."""
