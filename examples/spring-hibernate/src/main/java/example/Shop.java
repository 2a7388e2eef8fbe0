package example;

import jakarta.persistence.EntityManager;
import java.util.List;
import org.springframework.stereotype.Service;
import org.springframework.transaction.annotation.Transactional;

@Service
public class Shop {
  private final EntityManager entities;

  public Shop(EntityManager entities) {
    this.entities = entities;
  }

  /** Stores an order and a parcel for each product. The rows are inserted in batches, at the commit. */
  @Transactional
  public List<Parcel> sell(List<String> products) {
    List<Order> orders = products.stream().map(Order::new).toList();
    orders.forEach(entities::persist);
    List<Parcel> parcels = orders.stream().map(Parcel::new).toList();
    parcels.forEach(entities::persist);
    return parcels;
  }
}
