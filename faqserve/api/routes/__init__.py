"""One module of routes for each resource. `faqserve.api.app` lists them."""
