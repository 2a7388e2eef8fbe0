package io.github.idraft;

import java.net.URI;
import java.net.URISyntaxException;

/** A node's gRPC address. The host of an IPv6 address keeps its brackets. */
record Endpoint(String host, int port) {
  static Endpoint parse(String text) {
    String address = text.strip();
    try {
      // gRPC takes the hosts that a URI does.
      URI uri = new URI("//" + address).parseServerAuthority();
      Endpoint endpoint = new Endpoint(uri.getHost(), uri.getPort());
      if (endpoint.port < 1 || endpoint.port > 65_535 || !endpoint.toString().equals(address)) {
        throw invalid(address, "give one node's gRPC address, as in 127.0.0.1:7400");
      }
      return endpoint;
    } catch (URISyntaxException e) {
      throw invalid(address, e.getReason());
    }
  }

  private static InvalidException invalid(String address, String why) {
    return new InvalidException("endpoint \"" + address + "\" is not HOST:PORT: " + why);
  }

  @Override
  public String toString() {
    return host + ":" + port;
  }
}
