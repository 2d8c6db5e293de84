"""The runner. Its public interface is the `dgl-runner` command and the wire protocol."""
