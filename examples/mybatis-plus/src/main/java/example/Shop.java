package example;

import java.util.List;
import org.springframework.stereotype.Service;
import org.springframework.transaction.annotation.Transactional;

@Service
public class Shop {
  private final OrderMapper orderMapper;
  private final ParcelMapper parcelMapper;

  public Shop(OrderMapper orderMapper, ParcelMapper parcelMapper) {
    this.orderMapper = orderMapper;
    this.parcelMapper = parcelMapper;
  }

  /** Stores an order and a parcel for each product. The rows are inserted in batches. */
  @Transactional
  public List<Parcel> sell(List<String> products) {
    List<Order> orders = products.stream().map(Order::new).toList();
    orderMapper.insert(orders);
    List<Parcel> parcels = orders.stream().map(order -> new Parcel(order.getId())).toList();
    parcelMapper.insert(parcels);
    return parcels;
  }
}
