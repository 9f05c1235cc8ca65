"""The commands of `faqserve`."""
