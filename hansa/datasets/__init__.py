"""Public data sets, which a simulated job names as `public:NAME`."""
