package example;

import java.util.List;
import org.springframework.boot.CommandLineRunner;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.context.annotation.Bean;

/** Sells the products that its arguments name, and prints their parcels. */
@SpringBootApplication
public class ShopApplication {
  public static void main(String[] args) {
    SpringApplication.run(ShopApplication.class, args).close();
  }

  @Bean
  CommandLineRunner sellArguments(Shop shop) {
    return products -> shop.sell(List.of(products)).forEach(System.out::println);
  }
}
