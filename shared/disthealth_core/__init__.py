"""What more than one service needs. Private: no name in this package is a public interface."""
