"""Speed and memory of a generated project beside other trainers. See docs/performance.md."""
