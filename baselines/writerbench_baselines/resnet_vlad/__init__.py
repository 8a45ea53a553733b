"""The field's standard learned pipeline, after Christlein et al. 2015 and 2017."""
