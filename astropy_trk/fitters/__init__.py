"""The public fitters. astropy imports these at start-up, so they load the rest on first use."""
