"""`engine = "vllm"`: pinned files, on a vLLM server that the run starts and ends."""
