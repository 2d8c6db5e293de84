"""The dgl-bot service. Its public interface is the `dgl-bot` command and the HTTP routes."""
