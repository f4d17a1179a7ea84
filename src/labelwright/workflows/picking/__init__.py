"""What `pick` knows of its candidates, and the strategies that choose among them."""
