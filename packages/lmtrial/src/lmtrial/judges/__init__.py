"""A model that marks responses, and the sheet on which people label a sample of them."""
