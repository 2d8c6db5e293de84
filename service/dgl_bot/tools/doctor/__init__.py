"""`dgl-bot doctor`: what is wrong with a set-up, and how to fix it. It changes nothing on a forge."""
