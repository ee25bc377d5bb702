"""OpenAI's protocol as servers really speak it: what is sent, and how each reply is read."""
