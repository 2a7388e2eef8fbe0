package example;

import io.github.idraft.hibernate.IdraftId;
import jakarta.persistence.Entity;
import jakarta.persistence.Id;
import jakarta.persistence.Table;

@Entity
@Table(name = "orders")
public class Order {
  @Id
  @IdraftId("orders")
  private Long id;

  private String product;

  protected Order() {}

  public Order(String product) {
    this.product = product;
  }

  public Long getId() {
    return id;
  }

  @Override
  public String toString() {
    return "order " + id + " (" + product + ")";
  }
}
