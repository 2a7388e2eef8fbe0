package example;

import io.github.idraft.hibernate.IdraftId;
import jakarta.persistence.Entity;
import jakarta.persistence.Id;
import jakarta.persistence.ManyToOne;

@Entity
public class Parcel {
  @Id
  @IdraftId("parcels")
  private String code;

  @ManyToOne(optional = false)
  private Order order;

  protected Parcel() {}

  public Parcel(Order order) {
    this.order = order;
  }

  @Override
  public String toString() {
    return code + " holds " + order;
  }
}
