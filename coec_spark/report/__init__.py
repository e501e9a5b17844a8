"""Published features in; rankings, exports and a page out. No Spark is started."""
