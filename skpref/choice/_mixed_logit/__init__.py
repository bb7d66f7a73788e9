"""The mixed logit, for surveys that come as a row for each option shown."""
